import type { Counter, Gauge, Registry } from 'prom-client';

export type Labels = Record<string, string | number>;
export type Sample = [labels: Labels, value: number];

type Define<Figures> = (
  Kind: typeof Counter | typeof Gauge,
  name: string,
  help: string,
  labelNames: string[],
  read: (figures: Figures) => Sample[],
) => void;

/** Defines metrics that are read from plain objects at each scrape. Each of `sources` has the `common` labels. */
export function collector<Figures>(
  registry: Registry,
  common: string[],
  sources: () => [Labels, Figures][],
): Define<Figures> {
  return (Kind, name, help, labelNames, read) => {
    function collect(this: Counter | Gauge): void {
      this.reset();
      for (const [labels, figures] of sources()) {
        for (const [own, value] of read(figures)) this.inc({ ...labels, ...own }, value);
      }
    }
    new Kind({ name, help, labelNames: [...common, ...labelNames], registers: [registry], collect });
  };
}

export function byResult(counts: Record<string, number>): Sample[] {
  return Object.entries(counts).map(([result, count]) => [{ result }, count]);
}
