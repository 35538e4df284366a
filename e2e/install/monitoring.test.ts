// Takes about 5 s. It needs no cluster: promtool judges what Helm renders.
import { copyFileSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { PROBLEM_STATUS } from '../../issuer/cache/record.ts';
import { render } from '../support/chart.ts';
import { run, tools } from '../support/index.ts';
import { ROOT, RUN_DIR } from '../support/settings.ts';

const [helm, promtool] = await tools('helm', 'promtool');
const dir = mkdtempSync(join(RUN_DIR, 'monitoring-'));

const plain = await render(helm);
const idOf = ({ kind, metadata }) => `${kind}/${metadata.name}`;

/** What one switch adds to the chart. It must carry the user's labels. */
async function addedBy(feature) {
  const all = await render(helm, { monitoring: { [feature]: { enabled: true, labels: { release: 'mine' } } } });
  const added = all.filter((object) => !plain.map(idOf).includes(idOf(object)));
  for (const { metadata } of added)
    expect(metadata).toMatchObject({ namespace: 'podtls', labels: { release: 'mine' } });
  return added;
}

test.each([
  ['{}', [], []],
  ['{}', ['PodMonitor'], ['PodMonitor']],
  ['{}', ['PodMonitor', 'PrometheusRule', 'Prometheus'], ['PodMonitor', 'PrometheusRule']],
  ['monitoring: null', ['PodMonitor', 'PrometheusRule'], ['PodMonitor', 'PrometheusRule']],
  ['monitoring: { podMonitors: { enabled: false } }', ['PodMonitor', 'PrometheusRule'], ['PrometheusRule']],
  ['monitoring: { prometheusRule: { enabled: false } }', ['PodMonitor', 'PrometheusRule'], ['PodMonitor']],
])('with %s and the CRDs %j, the chart adds %j', async (values, crds, kinds) => {
  const flags = crds.flatMap((kind) => ['--api-versions', `monitoring.coreos.com/v1/${kind}`]);
  const objects = await render(helm, values, { flags });
  const added = objects.filter(({ apiVersion }) => apiVersion === 'monitoring.coreos.com/v1');
  expect(new Set(added.map(({ kind }) => kind))).toEqual(new Set(kinds));
});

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
  expect(await run([promtool, 'check', 'rules', join(dir, 'rules.yaml')])).toContain('16 rules found');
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
  expect(await run([promtool, 'check', 'rules', join(dir, 'panels.yaml')])).toContain('20 rules found');
});

const ALERTS = {
  PodtlsCertificateNearExpiry: ['RenewalOverdue', 'CertificateExpiring', 'CertificateExpired'],
  PodtlsAppStale: [
    'ReloadFailed',
    'ReloadNeedsShell',
    'ServedCertificateStale',
    'FilesNotReread',
    'EvictionBlocked',
    'EvictionDisabled',
  ],
  PodtlsAppUnverified: ['VerifyPortSilent'],
  PodtlsTrustStale: ['TrustStale'],
  PodtlsRenewalsRefused: ['RenewalRefused'],
  PodtlsPodHealthUnknown: ['NotReported', 'AppNotObserved'],
};

test("each reason of the verdict fires one alert that names the workload's pod, and has a panel", async () => {
  const [[rules], [dashboard]] = await Promise.all([addedBy('prometheusRule'), addedBy('dashboard')]);
  const graphs = JSON.parse(dashboard.data['podtls.json'])
    .panels.filter(({ type, targets }) => type === 'timeseries' && targets[0].expr.includes('podtls_pod_problem'))
    .map(({ targets }) => targets[0].expr.replace('$namespace', 'shop'));
  const tests = Object.entries(PROBLEM_STATUS).map(([reason, healthy]) => {
    const alert = Object.keys(ALERTS).find((name) => ALERTS[name].includes(reason)) ?? 'PodtlsPodUnhealthy';
    const problem = `pod_namespace="shop",pod_name="web",credential="default",class="default",reason="${reason}",healthy="${healthy}"`;
    const series = ['a', 'b'].flatMap((issuer) => [
      `podtls_pod_problem{namespace="podtls",pod="${issuer}",${problem}}`,
      `podtls_pods{namespace="podtls",pod="${issuer}",healthy="${healthy}"}`,
    ]);
    const gives = (expr, labels) => ({ expr, eval_time: '20m', exp_samples: [{ labels, value: 1 }] });
    return {
      name: reason,
      interval: '1m',
      input_series: series.map((each) => ({ series: each, values: '1+0x20' })),
      promql_expr_test: [
        gives(
          'count by (alertname, namespace, pod) (ALERTS{alertstate="firing"})',
          `{alertname="${alert}",namespace="shop",pod="web"}`,
        ),
        gives(graphs.join(' or '), `{pod_namespace="shop",pod_name="web",reason="${reason}"}`),
      ],
    };
  });
  writeFileSync(join(dir, 'rules.yaml'), stringify(rules.spec));
  writeFileSync(join(dir, 'reasons.yaml'), stringify({ rule_files: ['rules.yaml'], tests }));
  expect(await run([promtool, 'test', 'rules', join(dir, 'reasons.yaml')])).toContain('SUCCESS');
});
