/** The forms of `podtls list`. Each prints a page at a time, so that no more than a page is in memory. */
import { stringify } from 'yaml';
import { lines, span, table } from '../text.ts';
import type { Row } from './rows.ts';

export type ListFormat = 'text' | 'wide' | 'json' | 'yaml';

export interface Printer {
  /** `rows` is not empty. */
  page(rows: Row[], isFirst: boolean): string;
  end(isEmpty: boolean): string;
}

type Columns = Record<string, (row: Row, now: number) => string>;

const NONE = '-';

const COLUMNS: Columns = {
  POD: (row) => row.pod,
  CREDENTIAL: (row) => row.credential,
  CLASS: (row) => row.class,
  EXPIRES: (row, now) => (row.notAfter ? timeLeft(row.notAfter, now) : NONE),
  HOLDS: describeHolding,
  TRUST: (row) => row.trust ?? 'unknown',
  HEALTHY: ({ healthy }) => (healthy === null ? 'Unknown' : healthy ? 'True' : 'False'),
  REASON: (row) => row.reason ?? (row.willBeReplaced ? 'ReplacementPlanned' : NONE),
};

const WIDE_COLUMNS: Columns = {
  SERIAL: (row) => row.serial ?? NONE,
  'NOT-AFTER': (row) => row.notAfter ?? NONE,
  NODE: (row) => row.node ?? NONE,
  MESSAGE: (row) => row.message ?? NONE,
};

const JSON_PRINTER: Printer = {
  page: (rows, isFirst) =>
    (isFirst ? '{\n  "items": [\n' : ',\n') +
    rows.map((row) => JSON.stringify(row, undefined, 2).replace(/^(?=[ {}])/gm, '    ')).join(',\n'),
  end: (isEmpty) => (isEmpty ? '{\n  "items": []\n}\n' : '\n  ]\n}\n'),
};

const YAML_PRINTER: Printer = {
  // In YAML 1.1, which many tools read, a bare `no` is false and a bare time is no string.
  page: (rows, isFirst) => (isFirst ? 'items:\n' : '') + stringify(rows, { lineWidth: 0, compat: 'yaml-1.1' }),
  end: (isEmpty) => (isEmpty ? 'items: []\n' : ''),
};

export function printerFor(format: ListFormat, showsNamespace: boolean, now: number): Printer {
  if (format === 'json') return JSON_PRINTER;
  if (format === 'yaml') return YAML_PRINTER;
  const columns: Columns = {
    ...(showsNamespace && { NAMESPACE: (row: Row) => row.namespace }),
    ...COLUMNS,
    ...(format === 'wide' && WIDE_COLUMNS),
  };
  const widths: number[] = [];
  const cellsOf = (row: Row): string[] => Object.values(columns).map((cell) => cell(row, now));
  return {
    page: (rows, isFirst) =>
      lines(table([...(isFirst ? [Object.keys(columns)] : []), ...rows.map(cellsOf)], '', widths)),
    end: () => '',
  };
}

/** No cell but the last has a space, so that `awk` and `sort` can tell the columns apart. */
function describeHolding({ holds, notAfter, healthy }: Row, now: number): string {
  if (holds) return holds.isCurrent ? 'current' : `old(${timeLeft(holds.expiresAt, now)})`;
  return notAfter === null && healthy ? NONE : 'unknown';
}

function timeLeft(time: string, now: number): string {
  const ms = Date.parse(time) - now;
  return ms > 0 ? span(ms) : 'expired';
}
