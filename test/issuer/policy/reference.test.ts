/** Holds the manual, the CRD and the issuer's schemas together. */
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { z } from 'zod';
import { EVENT_TYPES } from '../../../issuer/events/reasons.ts';
import { matchesPattern, parseDnsPattern } from '../../../issuer/policy/patterns.ts';
import { classSpec } from '../../../issuer/policy/policy.ts';
import { SOURCES } from '../../../issuer/sources/table.ts';
import { NAME_ENTRY_FORMS } from '../../../shared/annotations/name-entry.ts';
import { REFUSALS } from '../../../shared/contract/refusal.ts';

const read = (path) => readFileSync(path, 'utf8');
const code = (text) => [...text.matchAll(/`([^`]+)`/g)].map(([, inside]) => inside);

/** The rows of a section's table that start with code, as lists of cells. */
function rows(page, heading) {
  const section = read(`docs/${page}.md`).split(`\n## ${heading}\n`)[1].split('\n## ')[0];
  const lines = section.split('\n').filter((line) => line.startsWith('| `'));
  return lines.map((line) =>
    line
      .slice(1, -1)
      .split('|')
      .map((cell) => cell.trim()),
  );
}

/** Every field of a JSON schema by its path, with what the CRD and zod can both say about it. */
function fieldsOf({ properties = {}, required = [] }, path) {
  return Object.entries(properties).reduce((fields, [key, field]) => {
    const inner = field.items ?? field;
    const facts = { type: field.type, required: required.includes(key), values: inner.enum };
    return Object.assign(
      fields,
      { [`${path}.${key}`]: facts },
      fieldsOf(inner, `${path}.${key}${field.items ? '[]' : ''}`),
    );
  }, {});
}

const [version] = parse(read('charts/podtls/crds/credentialclasses.yaml')).spec.versions;
const crd = version.schema.openAPIV3Schema.properties;
const crdFields = fieldsOf(crd.spec, 'spec');
const sources = Object.entries(SOURCES).map(([kind, { settings }]) => [kind, settings.optional()]);
const wholeSpec = classSpec.extend({ source: z.object(Object.fromEntries(sources)) });
const documented = [...rows('reference/classes', 'Fields'), ...rows('reference/classes', 'Sources')].map(
  ([field, usual, meaning]) => ({
    path: code(field)[0],
    usual,
    meaning,
  }),
);

test("the CRD has the issuer's fields, with the same types, required fields and values", () => {
  expect(crdFields).toEqual(fieldsOf(z.toJSONSchema(wholeSpec, { io: 'input' }), 'spec'));
});

test('the manual lists every field and its values, and says which are required', () => {
  expect(documented.map(({ path }) => path).sort()).toEqual(Object.keys(crdFields).sort());
  for (const { path, usual, meaning } of documented) {
    expect(usual === 'required', path).toBe(crdFields[path].required);
    expect(code(meaning), path).toEqual(expect.arrayContaining(crdFields[path].values ?? []));
  }
});

test.each(documented.filter(({ usual }) => usual.startsWith('`')))('$path defaults to $usual', ({ path, usual }) => {
  const specWith = (value) => {
    const spec = {
      namespaceSelector: { matchExpressions: [{ key: 'a', operator: 'Exists' }] },
      allow: {},
      trust: { namespaceSelector: { matchExpressions: [{ key: 'a', operator: 'Exists' }] } },
      subject: {},
      lifetime: {},
      additionalTrust: [{ configMapName: 'a' }],
      source: {
        managedCA: {},
        certManager: { issuerRef: { name: 'a' } },
        activeDirectory: {
          realm: 'R',
          kdc: 'a',
          ldapServer: 'a',
          caConfigMap: 'a',
          bindSecret: 'a',
          organizationalUnit: 'DC=a',
          rotation: {},
        },
      },
    };
    const keys = path.replaceAll('[]', '.0').split('.').slice(1);
    keys.slice(0, -1).reduce((parent, key) => parent[key], spec)[keys.at(-1)] = value;
    return wholeSpec.parse(spec);
  };
  expect(specWith(parse(code(usual)[0]))).toEqual(specWith(undefined));
});

test('the manual lists every status field, under its printer column', () => {
  const status = rows('reference/classes', 'Status').map(([field, columns]) => [code(field)[0], columns]);
  const paths = Object.keys(fieldsOf(crd.status, 'status')).filter((path) => !path.startsWith('status.conditions[]'));
  expect(status.map(([path]) => path).sort()).toEqual(paths.sort());
  for (const { name, jsonPath } of version.additionalPrinterColumns.filter((column) => column.name !== 'Age'))
    expect(Object.fromEntries(status)[jsonPath.slice(1).split('[')[0]]).toContain(name);
});

test('the manual lists every reason of a condition', () => {
  const files = ['controllers', 'ca', 'sources'].flatMap((folder) =>
    readdirSync(`issuer/${folder}`, { recursive: true }).map((file) => `issuer/${folder}/${file}`),
  );
  const source = files
    .filter((file) => file.endsWith('.ts'))
    .map(read)
    .join('');
  const found = [...source.matchAll(/(?:reason: |unusable\(\s*)'(\w+)'/g)].map(([, reason]) => reason);
  // The others are the reasons of Events, and of our approval of a CertificateSigningRequest.
  const reasons = found.filter((reason) => !(reason in EVENT_TYPES || reason in REFUSALS || reason === 'PodtlsPolicy'));
  const listed = ['The Ready condition', 'Other conditions']
    .flatMap((heading) => rows('reference/classes', heading))
    .map(([reason]) => code(reason)[0]);
  expect(new Set(listed)).toEqual(new Set([...reasons, crd.status.default.conditions[0].reason]));
});

test("the manual's class is valid, and its patterns match what it says", () => {
  const { spec } = parse(/```yaml\n([^`]+)```/.exec(read('docs/reference/classes.md'))[1]);
  expect(wholeSpec.safeParse(spec).error).toBeUndefined();
  const examples = rows('reference/classes', 'Patterns and ranges').map((cells) => cells.map(code));
  expect(examples).not.toEqual([]);
  for (const [[pattern], hits, misses] of examples)
    expect([...hits, ...misses].filter((name) => matchesPattern(parseDnsPattern(pattern), name, 'shop'))).toEqual(hits);
});

test('the page on names lists every entry, and the page on Events only reasons that exist', () => {
  expect(rows('reference/names', 'Entries').map(([entry]) => code(entry)[0])).toEqual(NAME_ENTRY_FORMS);
  const reasons = rows('reference/events', 'Events from `podtls-issuer`').flatMap(([cell]) => code(cell));
  expect(reasons).not.toEqual([]);
  expect(Object.keys({ ...REFUSALS, ...EVENT_TYPES })).toEqual(expect.arrayContaining(reasons));
});

test("the page on security lists every resource in the issuer's roles", () => {
  const granted = [...read('charts/podtls/templates/rbac.yaml').matchAll(/resources: \[([^\]]+)\]/g)];
  const listed = rows('concepts/security', "The issuer's rights").flatMap(([cell]) => code(cell));
  expect(new Set(listed)).toEqual(new Set(granted.flatMap(([, list]) => list.split(', '))));
});
