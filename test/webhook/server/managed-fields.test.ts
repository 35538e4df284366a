import fc from 'fast-check';
import { expect, test } from 'vitest';
import { withoutManagedFields } from '../../../webhook/server/managed-fields.ts';

const text = fc.string({
  unit: fc.constantFrom('"', '\\', '[', ']', '{', '}', ',', '\n', '\u2028', ',"managedFields":[', 'é'),
});
const { fields } = fc.letrec((tie) => ({
  fields: fc.dictionary(text, fc.oneof({ maxDepth: 3 }, fc.constant({}), tie('fields')), { maxKeys: 3 }),
}));
const plain = (value) => JSON.parse(JSON.stringify(value));
const reviewOf = (name, managedFields, args) => ({
  request: { object: { metadata: { name, managedFields }, spec: { args } } },
});

test("the API server's record goes, whatever its keys hold, and nothing else does", () => {
  const records = fc.array(fc.record({ manager: text, fieldsV1: fields }), { maxLength: 3 });
  const property = fc.property(text, records, fc.array(text), (name, record, args) => {
    const json = JSON.stringify(reviewOf(name, record, args));
    expect(JSON.parse(withoutManagedFields(json))).toEqual(plain(reviewOf(name, undefined, args)));
  });
  fc.assert(property, { seed: 17, numRuns: 500 });
});

test.each([
  ['a list inside it', JSON.stringify(reviewOf('a', [{ fieldsV1: { x: [1] } }], ['b']))],
  ['its name only in a text', JSON.stringify(reviewOf(',"managedFields":[', undefined, [']']))],
  ['indentation', JSON.stringify(reviewOf('a', [{}], []), null, 1)],
  ['no end', `{"a":1,"managedFields":[${'"x",'.repeat(16_000)}`],
])('text with %s stays as it is', (_what, json) => {
  expect(withoutManagedFields(json)).toBe(json);
});
