export interface Result {
  name: string;
  /** The major version of Node. */
  node?: number;
  /** Each name ends in its unit, if it has one. */
  figures: Record<string, number>;
  /** Whether each budget is met. Most benchmarks have none. */
  budgets?: Record<string, boolean>;
  /** Why there are no figures. */
  error?: string;
}

export function failed(name: string, error: unknown): Result {
  return { name, figures: {}, error: (error as Error).stack ?? String(error) };
}

export function prefixed(prefix: string, figures: Record<string, number>): Record<string, number> {
  return Object.fromEntries(Object.entries(figures).map(([key, value]) => [`${prefix}.${key}`, value]));
}

export function toJson(value: object): string {
  return JSON.stringify(value, (_key, item) => (typeof item === 'number' ? rounded(item) : item));
}

export function toText({ name, node, figures, budgets = {}, error }: Result): string {
  return [
    `\n${name}${node ? `, Node ${node}` : ''}`,
    ...Object.entries(figures).map(([key, value]) => `  ${key.padEnd(36)}${rounded(value)}`),
    ...Object.entries(budgets).map(([budget, met]) => `  ${met ? 'met   ' : 'MISSED'}  ${budget}`),
    ...(error ? [`  FAILED  ${error}`] : []),
  ].join('\n');
}

/** `ratioToCfssl` is that of the slowest version of Node. */
export function summarize(results: Result[]): { ratioToCfssl?: number; missed: string[]; failed: string[] } {
  const ratios = results.flatMap(({ name, figures }) => (name === 'cold' ? (figures.ratioToCfssl ?? []) : []));
  return {
    ratioToCfssl: ratios.length > 0 ? Math.min(...ratios) : undefined,
    missed: results.flatMap(({ name, node, budgets = {} }) =>
      Object.entries(budgets).flatMap(([budget, met]) => (met ? [] : `${name}, Node ${node}: ${budget}`)),
    ),
    failed: results.flatMap(({ name, error }) => (error ? name : [])),
  };
}

export function progress(text: string): void {
  process.stderr.write(`${new Date().toTimeString().slice(0, 8)} ${text}\n`);
}

function rounded(value: number): number {
  return Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3));
}
