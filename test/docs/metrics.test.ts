import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { SECRETS } from '../../kube/resources.ts';
import { ROUTES } from '../../shared/contract/protocol.ts';
import { createProxyMetrics } from '../../sidecar/proxy/metrics.ts';
import { ServingExpiry } from '../../webhook/server/expiry.ts';
import { metric, reissue, startHook } from '../sidecar/app/app.ts';
import { eventually, startRig } from '../support/rig.ts';

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

test('docs/reference/metrics.md lists just what the registries hold, and alerts and panels use nothing else', async () => {
  const rig = await startRig();
  const pod = await rig.startPod();
  createProxyMetrics(pod.registry);
  new ServingExpiry(rig, {}, pod.read('tls.crt'), rig.registry);
  const held = [rig, pod].flatMap(({ registry }) => registry.getMetricsAsArray());
  const rows = [...read('docs/reference/metrics.md').matchAll(/^\| `(podtls_\w+)` +\| (\w+) +\|([^|]*)\|/gm)];
  const documented = rows.map(([, name, type, labels]) => [name, type, ...(labels.match(/\w+/g) ?? [])].join(' '));
  // The issuer and the webhook have one metric in common.
  expect(new Set(documented)).toEqual(
    new Set(held.map(({ name, type, labelNames }) => [name, type, ...labelNames].join(' '))),
  );

  const rules = read('charts/podtls/monitoring/rules.yaml');
  for (const [used] of (rules + read('charts/podtls/monitoring/dashboard.json')).matchAll(/podtls_\w+/g))
    expect(held.map(({ name }) => name)).toContain(used.replace(/_bucket$/, ''));
  expect(read('docs/reference/metrics.md').match(/(?<=^\| `)Podtls\w+/gm)).toEqual(rules.match(/(?<=alert: )\w+/g));
});

test("a sidecar's gauges describe its certificate", async () => {
  const pod = await (await startRig()).startPod({ annotations: { lifetime: '1h' } });
  const end = Date.parse(pod.certificate().validTo) / 1000;
  expect(await metric(pod, 'podtls_certificate_expiration_timestamp_seconds')).toBe(end);
  expect(await metric(pod, 'podtls_certificate_lifetime_seconds')).toBeCloseTo(3600, -2);
});

test('a caller cannot add label values', async () => {
  const rig = await startRig();
  const pod = await rig.startPod();
  for (const name of ['made-up-1', 'made-up-2'])
    await rig.call(ROUTES.credential, pod, { request: { credential: name, class: name, names: ['pod'] }, podIPs: [] });
  const text = await rig.registry.metrics();
  expect(text).toContain('podtls_issuances_total{class="",result="ClassNotFound"} 2');
  expect(text).not.toContain('made-up');
});

test('each certificate has one audit line, and no key, token or password reaches a log', async (t) => {
  const rig = await startRig();
  const hook = await startHook(t.onTestFinished);
  hook.status = 500;
  const lines = [];
  const record = (fields, message) => lines.push({ ...fields, message });
  const sidecar = {
    log: { info: record, warn: record, error: record },
    passwords: new Map([['default', 'open-sesame']]),
  };
  const pod = await rig.startPod({ annotations: { format: 'pem,pkcs12', reload: hook.url }, sidecar });
  const first = { certificate: pod.certificate(), key: pod.read('tls.key') };
  await reissue(rig, pod, 'a');

  expect(rig.log().filter(({ audit }) => audit)).toMatchObject(
    [first.certificate, pod.certificate()].map(({ serialNumber, validTo }) => ({
      namespace: 'shop',
      pod: 'web',
      class: 'default',
      serial: serialNumber,
      names: expect.arrayContaining([expect.stringContaining('10.0.0.7')]),
      notAfter: new Date(validTo).toISOString(),
    })),
  );

  // Mistakes are what gets logged: a key sent as a CSR, a broken body, a token that is not accepted.
  const token = readFileSync(pod.config.issuer.tokenFile, 'utf8');
  const ask = { request: pod.config.credentials[0].request, podIPs: [] };
  const answers = [
    await rig.call(ROUTES.credential, pod, { ...ask, csrs: [{ csr: first.key }] }),
    await rig.call(ROUTES.credential, pod, `{${first.key}`),
    await rig.call(ROUTES.credential, `${token}x`, ask),
  ];
  expect(answers.map(({ status }) => status)).toEqual([400, 400, 401]);
  await eventually(() =>
    expect(lines).toContainEqual(expect.objectContaining({ error: 'the hook answered HTTP 500' })),
  );

  const stored = rig.cluster.list(SECRETS).flatMap(({ data }) => Object.values(data).map(atob));
  const caKeys = stored.flatMap((text) => text.match(/(?<=PRIVATE KEY-----(?:\n|\\n))[\w+/]{64}/g) ?? []);
  expect(caKeys).not.toEqual([]);
  const said = JSON.stringify([rig.log(), lines, rig.events(), answers]);
  const keyLines = [first.key, pod.read('tls.key')].map((pem) => pem.split('\n')[1]);
  for (const secret of [token, 'open-sesame', 'PRIVATE KEY', ...keyLines, ...caKeys])
    expect(said).not.toContain(secret);
});
