// Takes about 5 s. It needs no cluster: promtool judges what Helm renders.
import { copyFileSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { run, tools } from '../support/index.ts';
import { ROOT, RUN_DIR } from '../support/settings.ts';

const [helm, promtool] = await tools('helm', 'promtool');
const dir = mkdtempSync(join(RUN_DIR, 'monitoring-'));

async function render(...values) {
  const text = await run([
    helm,
    'template',
    'podtls',
    'charts/podtls',
    '-n',
    'podtls',
    ...values.flatMap((each) => ['--set', each]),
  ]);
  return parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
}

const plain = await render();
const idOf = ({ kind, metadata }) => `${kind}/${metadata.name}`;

/** What one switch adds to the chart. It must carry the user's labels. */
async function addedBy(feature) {
  const all = await render(`monitoring.${feature}.enabled=true`, `monitoring.${feature}.labels.release=mine`);
  const added = all.filter((object) => !plain.map(idOf).includes(idOf(object)));
  for (const { metadata } of added)
    expect(metadata).toMatchObject({ namespace: 'podtls', labels: { release: 'mine' } });
  return added;
}

test('the PodMonitors select pods and ports that exist', async () => {
  const monitors = await addedBy('podMonitors');
  expect(monitors.map(idOf)).toEqual(['issuer', 'webhook', 'sidecar'].map((name) => `PodMonitor/podtls-${name}`));
  for (const { metadata, spec } of monitors.slice(0, 2)) {
    const { template } = plain.find((object) => idOf(object) === `Deployment/${metadata.name}`).spec;
    expect(template.metadata.labels).toMatchObject(spec.selector.matchLabels);
    expect(template.spec.containers[0].ports.map(({ name }) => name)).toContain(spec.podMetricsEndpoints[0].port);
  }
  expect(monitors[2].spec).toEqual({
    namespaceSelector: { any: true },
    selector: {},
    podMetricsEndpoints: [{ port: 'podtls-metrics' }],
  });
});

test('the rendered alerts pass their unit tests', async () => {
  const added = await addedBy('prometheusRule');
  expect(added.map(idOf)).toEqual(['PrometheusRule/podtls-alerts']);
  writeFileSync(join(dir, 'rules.yaml'), stringify(added[0].spec));
  copyFileSync(join(ROOT, 'e2e/judges/alerts.yaml'), join(dir, 'alerts.yaml'));
  expect(await run([promtool, 'check', 'rules', join(dir, 'rules.yaml')])).toContain('11 rules found');
  expect(await run([promtool, 'test', 'rules', join(dir, 'alerts.yaml')])).toContain('SUCCESS');
});

test("the dashboard's queries are valid PromQL", async () => {
  const added = await addedBy('dashboard');
  expect(added).toMatchObject([{ kind: 'ConfigMap', metadata: { labels: { grafana_dashboard: '1' } } }]);
  const { panels } = JSON.parse(added[0].data['podtls.json']);
  const rules = panels.map(({ id, targets: [{ expr }] }) => ({
    record: `panel_${id}`,
    expr: expr.replaceAll('$__rate_interval', '5m'),
  }));
  writeFileSync(join(dir, 'panels.yaml'), stringify({ groups: [{ name: 'panels', rules }] }));
  expect(await run([promtool, 'check', 'rules', join(dir, 'panels.yaml')])).toContain('12 rules found');
});
