import { InvalidValue } from '../../shared/values/errors.ts';
import { fitAttribute } from '../../shared/x509/subject.ts';
import type { Pod } from '../cache/objects.ts';

/** The slash keeps the common name from being read as a host name, which old clients would match. */
export const DEFAULT_COMMON_NAME = '{namespace}/{serviceAccount}';

const PLACEHOLDER = /\{(namespace|serviceAccount|pod)\}/g;

export function parseCommonNameTemplate(text: string): string {
  if (text !== '' && /^[ -z|]*$/.test(text.replace(PLACEHOLDER, ''))) return text;
  throw new InvalidValue('expected ASCII text without "~", with any of {namespace}, {serviceAccount} and {pod}');
}

export function commonNameFor(template: string, { namespace, serviceAccount, name }: Pod): string {
  const values: Record<string, string> = { namespace, serviceAccount, pod: name };
  return fitAttribute(template.replace(PLACEHOLDER, (_match, key: string) => values[key] ?? ''));
}
