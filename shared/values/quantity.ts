const SUFFIXES: Record<string, number> = {
  ...{ n: 1e-9, u: 1e-6, m: 1e-3, '': 1, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15, E: 1e18 },
  ...{ Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40, Pi: 2 ** 50, Ei: 2 ** 60 },
};

/** A Kubernetes quantity in thousandths, which is the API server's precision. NaN for invalid text. */
export function milliUnits(quantity: string | number): number {
  const [, amount, suffix = ''] =
    /^\+?((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)([a-zA-Z]{0,2})$/.exec(`${quantity}`) ?? [];
  const thousandths = Number(amount) * (SUFFIXES[suffix] ?? Number.NaN) * 1000;
  // A float's error must not be rounded up.
  return Number.isSafeInteger(thousandths) ? thousandths : Math.ceil(Number(thousandths.toPrecision(15)));
}
