import fc from 'fast-check';
import { expect, test } from 'vitest';
import { labelsFrom, labelValue, packLabels } from '../../../issuer/cache/labels.ts';

// Few characters, so that keys share prefixes. Some sort before "=", and some after.
const word = (minLength) => fc.string({ unit: fc.constantFrom(...'a1./-Z'), minLength, maxLength: 4 });

test('packed labels answer as the object does', () => {
  fc.assert(
    fc.property(fc.dictionary(word(1), word(0), { maxKeys: 40, size: 'max' }), word(1), (labels, other) => {
      const packed = packLabels(labels);
      for (const key of [other, ...Object.keys(labels)]) expect(labelValue(packed, key)).toBe(labels[key]);
      expect(new Map(labelsFrom(packed, other))).toEqual(
        new Map(Object.entries(labels).filter(([key]) => key.startsWith(other))),
      );
    }),
    { seed: 1, numRuns: 300 },
  );
});
