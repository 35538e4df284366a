// Takes about 3 s.
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { sharedCluster } from '../support/index.ts';

test('the API server accepts both autoscalers, and Helm then leaves the replicas to them', async () => {
  const cluster = await sharedCluster();
  const namespace = await cluster.namespace({ injection: false });
  const values = 'issuer.autoscaling.enabled=true,issuer.autoscaling.targetPolls=4000,webhook.autoscaling.enabled=true';
  const text = await cluster.helm('template', 'podtls', 'charts/podtls', '-n', namespace.name, '--set', values);
  const ofKind = (kind) => parseAllDocuments(text).flatMap((each) => (each.get('kind') === kind ? each.toJS() : []));

  const targets = {};
  for (const autoscaler of ofKind('HorizontalPodAutoscaler')) {
    const { spec } = await namespace.create(autoscaler, { dryRun: 'All', fieldValidation: 'Strict' });
    expect([spec.minReplicas, spec.maxReplicas]).toEqual([2, 10]);
    targets[spec.scaleTargetRef.name] = spec.metrics.map(({ resource, pods }) => resource?.name ?? pods.metric.name);
  }

  expect(targets).toEqual({ 'podtls-issuer': ['cpu', 'podtls_held_polls'], 'podtls-webhook': ['cpu'] });
  expect(ofKind('Deployment').map(({ metadata, spec }) => [metadata.name, spec.replicas])).toEqual([
    ['podtls-issuer', undefined],
    ['podtls-webhook', undefined],
  ]);
});
