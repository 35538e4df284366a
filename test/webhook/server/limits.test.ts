import { expect, test } from 'vitest';
import { injected, patchFor, podWith } from '../../support/injection.ts';

const containers = (length) => Array.from({ length }, (_, index) => ({ name: `c${index}` }));
const eightCredentials = (option, value) =>
  Object.fromEntries(
    ['', ...'abcdefg'].map((name) => [`${name}${name && '.'}podtls.io/${option}`, value(name || 'z')]),
  );

test.each([
  [podWith({ containers: containers(256) })],
  [podWith({ containers: containers(100) }, eightCredentials('class', String))],
])('the large pod %# is admitted, and again once it has the sidecar', (large) => {
  const pod = injected(large);
  expect(patchFor(pod)).toEqual([]);
});

test.each([
  [
    podWith({ containers: containers(200), initContainers: containers(57) }),
    'up to 256 containers, and this one has 257',
  ],
  [
    podWith(
      { containers: containers(100) },
      eightCredentials('mount-path', (name) => `/${name.repeat(1000)}`),
    ),
    'more than 128 KiB',
  ],
  [
    podWith(
      {},
      eightCredentials('reload', () => `http://127.0.0.1:1/${'$'.repeat(4000)}`),
    ),
    'more than 128 KiB',
  ],
])('the pod %# is refused with its limit', (pod, message) => {
  expect(() => patchFor(pod)).toThrow(message);
});
