export function percentile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1] ?? Number.NaN;
}

export function median(values: number[]): number {
  return percentile(values, 0.5);
}

/**
 * Runs the contenders in turn, round after round, so that whatever else the machine does falls on all alike. Gives
 * each contender's median of each figure.
 */
export async function interleaved<Contender, Figures extends Record<string, number>>(
  contenders: Contender[],
  rounds: number,
  measure: (contender: Contender, round: number) => Promise<Figures>,
): Promise<(contender: Contender) => Figures> {
  const samples = new Map(contenders.map((contender): [Contender, Figures[]] => [contender, []]));
  for (let round = 0; round < rounds; round++) {
    for (const contender of round % 2 ? contenders.toReversed() : contenders)
      samples.get(contender)?.push(await measure(contender, round));
  }
  return (contender) => {
    const runs = samples.get(contender) ?? [];
    const keys = Object.keys(runs[0] ?? {});
    return Object.fromEntries(keys.map((key) => [key, median(runs.map((run) => run[key] ?? Number.NaN))])) as Figures;
  };
}

/** Works through `items`, `width` at a time. Gives the milliseconds that each took. */
export async function inParallel<T>(items: T[], width: number, work: (item: T) => Promise<unknown>): Promise<number[]> {
  const queue = items.values();
  const latencies: number[] = [];
  const worker = async (): Promise<void> => {
    for (const item of queue) {
      const started = performance.now();
      await work(item);
      latencies.push(performance.now() - started);
    }
  };
  await Promise.all(Array.from({ length: width }, worker));
  return latencies;
}

/** `count` items, going round and round `items`. */
export function cycle<T>(items: T[], count: number): T[] {
  return Array.from({ length: count }, (_, index) => items[index % items.length] as T);
}
