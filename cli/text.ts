/** Text for a terminal. */
import { formatDuration } from '../shared/values/duration.ts';

/** Names and messages come from files and from the cluster's users, and must not steer the terminal. */
export function oneLine(text: string): string {
  return text.replace(/\s*\p{Cc}[\p{Cc}\s]*/gu, ' ').trim();
}

/** For a table that is printed in parts, pass the same `widths` each time. They only grow. */
export function table(rows: string[][], indent = '  ', widths: number[] = []): string[] {
  const cells = rows.map((row) => row.map(oneLine));
  for (const row of cells) {
    for (const [column, cell] of row.slice(0, -1).entries())
      widths[column] = Math.max(widths[column] ?? 0, cell.length);
  }
  return cells.map((row) =>
    (indent + row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ')).trimEnd(),
  );
}

/** Rows for `table` in which only the first of the values carries the label. */
export function labelled(label: string, values: string[]): string[][] {
  return values.map((value, index) => [index === 0 ? label : '', value]);
}

/** Nothing, if there are no rows. */
export function section(title: string, rows: string[][], header?: string[]): string[] {
  return rows.length === 0 ? [] : ['', oneLine(title), ...table(header ? [header, ...rows] : rows)];
}

/** A span of time in its two largest units. */
export function span(ms: number): string {
  return formatDuration(Math.abs(ms) / 1000).replace(/^((?:\d+[a-z]){2}).*/, '$1');
}

export function when(time: string, now: number): string {
  const ms = Date.parse(time) - now;
  return `${time} (${ms >= 0 ? `in ${span(ms)}` : `${span(ms)} ago`})`;
}

export function lines(all: string[]): string {
  return `${all.join('\n')}\n`;
}
