/** A class's `spec.subject`: what stands before the common name in each of its certificates. */
import { z } from 'zod';
import { InvalidValue, quote } from '../../shared/values/errors.ts';
import { unique } from '../../shared/values/list.ts';
import { type Attribute, fitAttribute, MAX_ATTRIBUTE_LENGTH } from '../../shared/x509/subject.ts';
import { parsed } from './fields.ts';

const NAMESPACE = '{namespace}';
const MAX_ITEMS = 8;

const texts = z.array(parsed(textTemplate)).max(MAX_ITEMS).transform(unique).default([]);

/** Gives the templates in the order of a distinguished name. */
export const subjectTemplates = z
  .strictObject({
    domainComponents: z.array(parsed(domainComponent)).max(MAX_ITEMS).default([]),
    organizations: texts,
    organizationalUnits: texts,
  })
  .transform(({ domainComponents, organizations, organizationalUnits }): Attribute[] => [
    ...domainComponents.map((value) => ({ type: 'DC', value })),
    ...organizations.map((value) => ({ type: 'O', value })),
    ...organizationalUnits.map((value) => ({ type: 'OU', value })),
  ]);

/** Undefined for a class without a subject, so that its offers do not change. */
export function attributesFor(templates: readonly Attribute[], namespace: string): Attribute[] | undefined {
  if (templates.length === 0) return undefined;
  return templates.map(({ type, value }) => ({ type, value: fitAttribute(value.replaceAll(NAMESPACE, namespace)) }));
}

function textTemplate(text: string): string {
  const fixed = fixedPart(text);
  if (text === '' || /[\p{Cc}\p{Cs}~]/u.test(fixed) || [...fixed].length > MAX_ATTRIBUTE_LENGTH) {
    throw new InvalidValue(`expected one line of 1 to ${MAX_ATTRIBUTE_LENGTH} characters, without "~"`);
  }
  return text;
}

function domainComponent(text: string): string {
  if (text !== '' && /^[-\w]{0,63}$/.test(fixedPart(text))) return text;
  throw new InvalidValue(`${quote(text)} is not one label of a domain: write example.com as [com, example]`);
}

/** A pod's name or service account is its editor's choice, and servers grant rights by O and OU. */
function fixedPart(template: string): string {
  const fixed = template.replaceAll(NAMESPACE, '');
  if (/[{}]/.test(fixed)) throw new InvalidValue(`${quote(template)} may hold no other placeholder than ${NAMESPACE}`);
  return fixed;
}
