/** The annotation by which an admin drops roots at once. */
import { DISTRUST_ANNOTATION } from '../../../shared/contract/names.ts';
import { quote } from '../../../shared/values/errors.ts';
import type { Ca } from './stored-format.ts';

const ID_LENGTH = 16;

/** Root IDs, from IDs or whole SHA-256 fingerprints, also as OpenSSL prints them. Other words stay as they are. */
export function parseRootIds(text: string): string[] {
  const words = text.toLowerCase().replace(/sha-?256( fingerprint)?[=:]|:/g, '');
  return (words.match(/[^\s,;"'[\]]+/g) ?? []).map((word) =>
    /^[0-9a-f]+$/.test(word) ? word.slice(0, ID_LENGTH) : word,
  );
}

/** A mistyped ID leaves a compromised root in use, so it must not pass in silence. */
export function distrustProblem(ca: Ca, distrusted: string[]): { reason: string; message: string } | undefined {
  const ids = ca.generations.map(({ id }) => id);
  const unknown = distrusted.find((id) => !ids.includes(id) && !ca.dropped.includes(id));
  if (unknown === undefined) return undefined;
  return {
    reason: 'UnknownRoot',
    message: `${DISTRUST_ANNOTATION} lists ${quote(unknown)}, which is no root of this CA: correct or remove it. The roots are ${ids.join(', ')}`,
  };
}
