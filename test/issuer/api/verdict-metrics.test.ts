import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { createVerdictMetrics } from '../../../issuer/api/verdict-metrics.ts';

const podWith = (name, reason) => ({
  namespace: 'shop',
  name,
  health: { status: 'False' },
  credentials: [{ name: 'default', class: 'default' }],
  record: { credentials: [{ name: 'default', problems: [{ reason }] }] },
});

test('the pods that a long rotation waits for do not push an expired one out of the series', async () => {
  const pods = [
    ...Array.from({ length: 150 }, (_, n) => podWith(`behind-${n}`, 'TrustStale')),
    podWith('expired', 'CertificateExpired'),
  ];
  const registry = new Registry();
  createVerdictMetrics(registry, () => pods);
  const { values } = await registry.getSingleMetric('podtls_pod_problem').get();
  expect(values).toHaveLength(100);
  expect(values.map(({ labels }) => labels.pod_name)).toContain('expired');
});
