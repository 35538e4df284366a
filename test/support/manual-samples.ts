/** Compares what the manual quotes with what a program really prints. */
import { readFileSync } from 'node:fs';
import { expect } from 'vitest';

/** What differs from one run to the next. A pod's name comes first, since its random end can look like a span. */
const VARIABLE_PARTS = {
  POD: /(?<=\bnginx-)\w+-\w{5}\b/g,
  TIME: /\d{4}-\d\d-\d\dT[\d:.]+Z/g,
  ID: /\b(?:[\dA-F]{30,40}|[\da-f]{16})\b/g,
  IP: /\b\d+(?:[.-]\d+){3}\b(?::\d+)?/g,
  SPAN: /\b(?:\d+[dhms]){1,2}\b/g,
  IMAGE: /\S*\bpodtls:\S+/g,
};

const escaped = (text: string): string => text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&');

/** Output without its times, serials, addresses, generated names and column widths. */
export function fixedPartsOf(output: string): string {
  return Object.entries(VARIABLE_PARTS)
    .reduce((text, [name, pattern]) => text.replace(pattern, name), output)
    .replace(/ +/g, ' ')
    .trim();
}

/** Each `console` block of the command's reference, by its subcommand. */
export function commandSamples(): Record<string, { args: string[]; output: string }> {
  const blocks = readFileSync('docs/reference/cli.md', 'utf8').matchAll(/```console\n\$ podtls (.*?)\n(.*?)```/gs);
  return Object.fromEntries(
    [...blocks].map(([, command = '', output]) => [command.split(' ')[0], { args: command.split(' '), output }]),
  );
}

/** The fixed parts of `output` must be those of `sample`, in which a line `…` stands for any lines. */
export function expectSample(sample: string, output: string): void {
  const lines = fixedPartsOf(sample)
    .split('\n')
    .map((line) => (line === '…' ? '(?:.*\n)+' : `${escaped(line)}\n`));
  expect(`${fixedPartsOf(output)}\n`).toMatch(new RegExp(`^${lines.join('')}$`));
}

/** The rows of the first table under a heading of the troubleshooting page, as lists of cells. */
export function troubleshootingRows(heading: string): string[][] {
  const [, section = ''] = readFileSync('docs/guides/troubleshooting.md', 'utf8').split(`# ${heading}\n`);
  const [table] = /(?:^\|.*\n)+/m.exec(section) ?? [];
  if (!table) throw new Error(`the troubleshooting page has no table under "${heading}"`);
  const [_header, _rule, ...rows] = table.trim().split('\n');
  return rows.map((row) => row.slice(2, -2).split(' | '));
}

/** Each code span of `cell` must be in `output`. In a span, `…` stands for any text. */
export function expectQuoted(cell: string, output: string): void {
  const quotations = cell.split('`').filter((_, index) => index % 2 === 1);
  expect(quotations, cell).not.toEqual([]);
  for (const quotation of quotations) {
    const parts = quotation.split('…').map((part) => escaped(part.trim()));
    expect(output).toMatch(new RegExp(parts.join('.*')));
  }
}
