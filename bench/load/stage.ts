/** What every load benchmark works with. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Api, type Manifest } from '../../e2e/support/api.ts';
import { connectionTo } from '../../e2e/support/connection.ts';
import { eventually } from '../../e2e/support/eventually.ts';
import { PODTLS_NAMESPACE } from '../../e2e/support/report.ts';
import { INJECTION_ENABLED, INJECTION_LABEL } from '../../shared/contract/names.ts';
import { milliUnits } from '../../shared/values/quantity.ts';
import type { Options } from '../options.ts';
import { FLEET_NAMESPACE, Fleet } from './fleet.ts';

export interface NodeBinary {
  major: number;
  path: string;
}

export interface Job extends Options {
  nodes: NodeBinary[];
  corpus?: string;
  /** The cluster's folder. */
  dir: string;
}

/** How the chart starts a program. */
export interface Launch {
  args: string[];
  settings: any;
  /** Its other variables. */
  env: Record<string, string>;
  memoryLimitMiB: number;
}

export interface Stage extends Job {
  api: Api;
  fleet: Fleet;
  issuer: Launch;
  webhook: Launch;
}

export async function openStage(job: Job): Promise<Stage> {
  const connection = connectionTo(job.dir);
  const api = new Api(connection);
  const labels = { [INJECTION_LABEL]: INJECTION_ENABLED };
  await api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: FLEET_NAMESPACE, labels } });
  await eventually(() => api.in(FLEET_NAMESPACE).get('ServiceAccount', 'default'));

  const [issuer, webhook] = [await launchOf(api, job.dir, 'issuer'), await launchOf(api, job.dir, 'webhook')];
  return { ...job, api, issuer, webhook, fleet: new Fleet(api, job.dir, webhook.settings.injection) };
}

/** With the rights of the program's own service account. */
async function writeKubeconfig(api: Api, dir: string, program: string): Promise<string> {
  const tokenPath = `/api/v1/namespaces/${PODTLS_NAMESPACE}/serviceaccounts/podtls-${program}/token`;
  const { token } = (await api.call('POST', tokenPath, { spec: { expirationSeconds: 86_400 } })).status;
  const file = join(dir, `${program}.conf`);
  const cluster = { server: connectionTo(dir).server, 'certificate-authority': join(dir, 'pki/ca.crt') };
  const config = {
    clusters: [{ name: 'bench', cluster }],
    users: [{ name: program, user: { token } }],
    contexts: [{ name: 'bench', context: { cluster: 'bench', user: program } }],
    'current-context': 'bench',
  };
  writeFileSync(file, JSON.stringify(config), { mode: 0o600 });
  return file;
}

async function launchOf(api: Api, dir: string, program: string): Promise<Launch> {
  const { spec } = await api.in(PODTLS_NAMESPACE).get('Deployment', `podtls-${program}`);
  const [{ args, env, resources }] = spec.template.spec.containers;
  const { PODTLS_SETTINGS, ...others } = Object.fromEntries(env.map(({ name, value }: Manifest) => [name, value]));
  return {
    args: args.map((arg: string) => arg.replace(/^\/app\//, 'dist/')),
    settings: JSON.parse(PODTLS_SETTINGS),
    env: { ...others, KUBECONFIG: await writeKubeconfig(api, dir, program) },
    memoryLimitMiB: milliUnits(resources.limits.memory) / 1000 / 2 ** 20,
  };
}

/** Counted by the API server itself. While no webhook runs, the issuer has the only active service account outside kube-system. */
export async function issuerRequests({ api }: Stage): Promise<{ all: number; tokenReviews: number }> {
  const text: string = await api.call('GET', '/metrics');
  return {
    all: sumOf(text, 'apiserver_flowcontrol_dispatched_requests_total', 'flow_schema="service-accounts"'),
    tokenReviews: sumOf(text, 'apiserver_request_total', 'resource="tokenreviews"'),
  };
}

/** Counted by the API server itself. One that is refused has met a conflict, or worse. */
export async function podStatusPatches({ api }: Stage): Promise<{ stored: number; refused: number }> {
  const lines: string[] = (await api.call('GET', '/metrics')).split('\n');
  const labels = ['resource="pods"', 'subresource="status"', 'verb="PATCH"'];
  const text = lines.filter((line) => labels.every((label) => line.includes(label))).join('\n');
  const stored = sumOf(text, 'apiserver_request_total', 'code="200"');
  return { stored, refused: sumOf(text, 'apiserver_request_total') - stored };
}

/** The sum of a metric's series in Prometheus's text format. */
export function sumOf(text: string, metric: string, label = ''): number {
  return text
    .split('\n')
    .filter((line) => (line.startsWith(`${metric}{`) || line.startsWith(`${metric} `)) && line.includes(label))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}
