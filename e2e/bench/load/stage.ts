/** What every load benchmark works with. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { INJECTION_ENABLED, INJECTION_LABEL, ISSUER_SERVICE } from '../../../shared/contract.ts';
import { Api } from '../../support/api.ts';
import { connectionTo } from '../../support/connection.ts';
import { eventually } from '../../support/eventually.ts';
import { PODTLS_NAMESPACE } from '../../support/report.ts';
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
}

export interface Stage extends Job {
  api: Api;
  fleet: Fleet;
  issuer: Launch;
  webhook: Launch;
  /** For the issuer's own service account. */
  kubeconfig: string;
}

export async function openStage(job: Job): Promise<Stage> {
  const connection = connectionTo(job.dir);
  const api = new Api(connection);
  const labels = { [INJECTION_LABEL]: INJECTION_ENABLED };
  await api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: FLEET_NAMESPACE, labels } });
  await eventually(() => api.in(FLEET_NAMESPACE).get('ServiceAccount', 'default'));

  const tokenPath = `/api/v1/namespaces/${PODTLS_NAMESPACE}/serviceaccounts/${ISSUER_SERVICE}/token`;
  const { token } = (await api.call('POST', tokenPath, { spec: { expirationSeconds: 86_400 } })).status;
  const kubeconfig = join(job.dir, 'issuer.conf');
  const cluster = { server: connection.server, 'certificate-authority': join(job.dir, 'pki/ca.crt') };
  const config = {
    clusters: [{ name: 'bench', cluster }],
    users: [{ name: 'issuer', user: { token } }],
    contexts: [{ name: 'bench', context: { cluster: 'bench', user: 'issuer' } }],
    'current-context': 'bench',
  };
  writeFileSync(kubeconfig, JSON.stringify(config), { mode: 0o600 });

  const [issuer, webhook] = [await launchOf(api, 'issuer'), await launchOf(api, 'webhook')];
  return { ...job, api, issuer, webhook, kubeconfig, fleet: new Fleet(api, job.dir, webhook.settings.injection) };
}

async function launchOf(api: Api, program: string): Promise<Launch> {
  const { spec } = await api.in(PODTLS_NAMESPACE).get('Deployment', `podtls-${program}`);
  const [{ args, env }] = spec.template.spec.containers;
  return {
    args: args.map((arg: string) => arg.replace(/^\/app\//, 'dist/')),
    settings: JSON.parse(env.find(({ name }: { name: string }) => name === 'PODTLS_SETTINGS').value),
  };
}

/** Counted by the API server itself. The issuer has the only service account outside kube-system. */
export async function issuerRequests({ api }: Stage): Promise<{ all: number; tokenReviews: number }> {
  const text: string = await api.call('GET', '/metrics');
  return {
    all: sumOf(text, 'apiserver_flowcontrol_dispatched_requests_total', 'flow_schema="service-accounts"'),
    tokenReviews: sumOf(text, 'apiserver_request_total', 'resource="tokenreviews"'),
  };
}

/** The sum of a metric's series in Prometheus's text format. */
export function sumOf(text: string, metric: string, label = ''): number {
  return text
    .split('\n')
    .filter((line) => (line.startsWith(`${metric}{`) || line.startsWith(`${metric} `)) && line.includes(label))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}
