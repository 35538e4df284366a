import { expect, test } from 'vitest';
import { credentialsOf } from '../../../issuer/cache/pod-credentials.ts';
import { injected, podWith } from '../../support/injection.ts';

test.each([
  [{ proxy: '8443:8080' }, { running: {} }, true],
  [{ proxy: '8443:8080' }, { terminated: { exitCode: 1 } }, true],
  [{ proxy: '8443:8080' }, { terminated: { exitCode: 0 } }, undefined],
  [{}, { running: {} }, undefined],
])('with %j and an init container in the state %j, isInitializing is %s', (annotations, state, expected) => {
  const pod = injected(podWith({ initContainers: [{ name: 'migrate', image: 'app' }] }, annotations));
  const [credential] = credentialsOf({ ...pod, status: { initContainerStatuses: [{ name: 'migrate', state }] } });
  expect(credential.isInitializing).toBe(expected);
});
