// Takes about 5 s.
import { expect, test } from 'vitest';
import { PODTLS_NAMESPACE, sharedCluster } from './support/index.ts';

test.each(['podtls-webhook', 'podtls-issuer'])('helm install --wait leaves two ready replicas of %s', async (name) => {
  const cluster = await sharedCluster();
  const { status } = await cluster.in(PODTLS_NAMESPACE).get('Deployment', name);
  expect(status).toMatchObject({ replicas: 2, readyReplicas: 2 });
});
