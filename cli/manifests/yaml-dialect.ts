/**
 * YAML as Kubernetes reads it, which is neither 1.1 nor 1.2: `yes` is a boolean and `0644` is octal, but a date and
 * `1:30` are text. A value is written again as it was spelt.
 */
import type { DocumentOptions, ParseOptions, ScalarTag, SchemaOptions } from 'yaml';

const YES = 'y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON';
const NO = 'n|N|no|No|NO|false|False|FALSE|off|Off|OFF';
const INTEGER = /^[-+]?(?:0[xX][\da-fA-F_]+|0[bB][01_]+|0[oO][0-7_]+|0[0-7_]*|[1-9][\d_]*)$(?<!^[-+]?0[xXbBoO]_+)/;
const FLOAT = /^[-+]?(?:\.\d[\d_]*|\d[\d_]*(?:\.[\d_]*)?)(?:[eE][-+]?\d+)?$/;

export const DIALECT: DocumentOptions & ParseOptions & SchemaOptions = {
  schema: 'failsafe',
  customTags: [
    scalar(
      'null',
      /^(?:~|null|Null|NULL)?$/,
      (value) => value === null,
      () => null,
    ),
    scalar('bool', new RegExp(`^(?:${YES}|${NO})$`), (value) => typeof value === 'boolean', isYes),
    scalar('int', INTEGER, (value) => typeof value === 'bigint' || Number.isInteger(value), readInteger),
    scalar(
      'float',
      FLOAT,
      (value) => typeof value === 'number',
      (text) => Number(text.replaceAll('_', '')),
    ),
  ],
  // kubectl takes the last of two equal keys, and charts do render such maps.
  uniqueKeys: false,
  prettyErrors: false,
  logLevel: 'error',
};

function scalar(
  name: string,
  test: RegExp,
  identify: (value: unknown) => boolean,
  resolve: (text: string) => unknown,
): ScalarTag {
  const stringify: ScalarTag['stringify'] = ({ source, value }) => source ?? String(value);
  return { tag: `tag:yaml.org,2002:${name}`, default: true, test, identify, resolve, stringify };
}

function isYes(text: string): boolean {
  return YES.split('|').includes(text);
}

/** A bigint where a number would lose digits of an int64. */
function readInteger(text: string): number | bigint {
  const digits = text.replace(/[-+_]/g, '').replace(/^0(?=\d)/, '0o');
  const value = BigInt(digits) * (text.startsWith('-') ? -1n : 1n);
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}
