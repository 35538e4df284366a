/** Starts the shipped bundles as the chart does, and their peers. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from '../../e2e/support/eventually.ts';
import { PODTLS_NAMESPACE } from '../../e2e/support/report.ts';
import { run } from '../../e2e/support/run.ts';
import { ISSUER_CA_KEY, ISSUER_SERVICE, TRUST_CONFIG_MAP } from '../../shared/contract/names.ts';
import { type Peer, peer } from './client.ts';
import { FLEET_NAMESPACE } from './fleet.ts';
import { freePort, LOOPBACK, Server } from './server.ts';
import { type Launch, type NodeBinary, type Stage, sumOf } from './stage.ts';

export interface Running {
  server: Server;
  peer: Peer;
}

export interface Podtls extends Running {
  node: number;
  metric(name: string, label?: string): Promise<number>;
}

export async function startIssuer(stage: Stage, node: NodeBinary, settings: object = {}): Promise<Podtls> {
  const started = await startBundle(stage, node, stage.issuer, settings);
  const ca = await eventually(async () => {
    const { data } = await stage.api.in(FLEET_NAMESPACE).get('ConfigMap', TRUST_CONFIG_MAP);
    return Boolean(data['ca.crt']) && data[ISSUER_CA_KEY];
  });
  return { ...started, peer: peer(ca, `${ISSUER_SERVICE}.${PODTLS_NAMESPACE}.svc`) };
}

export async function startWebhook(stage: Stage, node: NodeBinary): Promise<Podtls> {
  const { folder, peer } = await selfSigned(stage, 'tls/..data');
  return { ...(await startBundle(stage, node, stage.webhook, { tlsDirectory: join(folder, '..') })), peer };
}

export async function startEmptyWebhook(stage: Stage, node: NodeBinary): Promise<Running> {
  const { cert, key, peer } = await selfSigned(stage, 'tls/..data');
  const port = freePort();
  const argv = [node.path, 'node_modules/.cache/bench-empty-webhook.mjs', `${port}`, cert, key];
  return { server: await Server.start({ argv, port, dir: stage.dir }), peer };
}

/** At its fastest: no authentication, no database and no log. */
export async function startCfssl(stage: Stage): Promise<Running> {
  const [ca, tls] = [await selfSigned(stage, 'cfssl'), await selfSigned(stage, 'tls/..data')];
  const config = join(ca.folder, 'config.json');
  const usages = ['digital signature', 'server auth', 'client auth'];
  writeFileSync(config, JSON.stringify({ signing: { default: { expiry: '24h', usages } } }));
  const port = freePort();
  const argv = [
    ...['cfssl', 'serve', '-address', LOOPBACK, '-port', `${port}`, '-loglevel', '3', '-config', config],
    ...['-ca', ca.cert, '-ca-key', ca.key, '-tls-cert', tls.cert, '-tls-key', tls.key],
  ];
  return { server: await Server.start({ argv, port, dir: stage.dir }), peer: tls.peer };
}

async function startBundle(
  stage: Stage,
  node: NodeBinary,
  launch: Launch,
  settings: object,
): Promise<Omit<Podtls, 'peer'>> {
  const { dir, profile } = stage;
  const [port, metricsPort] = [freePort(), freePort()];
  const profiling = profile
    ? ['--cpu-prof', `--cpu-prof-dir=${profile}`, `--cpu-prof-name=node${node.major}-${port}.cpuprofile`]
    : [];
  const env = {
    ...launch.env,
    PODTLS_SETTINGS: JSON.stringify({ ...launch.settings, ...settings, port, metricsPort }),
  };
  const argv = [node.path, ...profiling, ...launch.args];
  return {
    node: node.major,
    server: await Server.start({ argv, port, dir, env, profiled: Boolean(profile) }),
    metric: async (name, label) =>
      sumOf(await (await fetch(`http://${LOOPBACK}:${metricsPort}/metrics`)).text(), name, label),
  };
}

async function selfSigned({ dir }: Stage, name: string) {
  const folder = join(dir, name);
  const [cert, key] = [join(folder, 'tls.crt'), join(folder, 'tls.key')];
  if (!existsSync(cert)) {
    mkdirSync(folder, { recursive: true });
    await run([
      ...['openssl', 'req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes'],
      ...['-subj', '/CN=bench', '-addext', 'subjectAltName=DNS:localhost', '-out', cert, '-keyout', key],
    ]);
  }
  return { folder, cert, key, peer: peer(readFileSync(cert, 'utf8'), 'localhost') };
}
