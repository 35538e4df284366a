/** One issuer signs for a class whose key is in SoftHSM, and for one whose key is imported. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from '../../e2e/support/eventually.ts';
import { PODTLS_NAMESPACE } from '../../e2e/support/report.ts';
import { buildAddon, MODULE, makeToken, PIN } from '../../e2e/support/softhsm.ts';
import { makeCa, makeKey, secretData } from '../../test/support/pki.ts';
import type { Result } from '../result.ts';
import { cycle, inParallel, interleaved, percentile } from '../sampling.ts';
import { cpuMicros } from '../usage.ts';
import { Client } from './client.ts';
import { startIssuer } from './programs.ts';
import { askCertificate, askOffer, csrFor } from './protocol.ts';
import type { NodeBinary, Stage } from './stage.ts';

const CONNECTIONS = 32;
const PODS = 1000;
const KEYS = { p256: 'EC:prime256v1', rsa2048: 'rsa:2048' } as const;

export async function pkcs11(stage: Stage): Promise<Result[]> {
  const env = { ...stage.issuer.env, ...(await putClasses(stage)), NODE_PATH: await buildAddon() };
  const results: Result[] = [];
  for (const node of stage.nodes) results.push(await compare({ ...stage, issuer: { ...stage.issuer, env } }, node));
  return results;
}

async function compare(stage: Stage, node: NodeBinary): Promise<Result> {
  const pods = await stage.fleet.take(Math.min(stage.pods, PODS));
  const { server, peer } = await startIssuer(stage, node, { pkcs11Module: MODULE });
  const client = new Client(server.port, peer);
  const classes = Object.keys(KEYS).flatMap((key) => [`${key}-token`, `${key}-imported`]);
  for (const className of classes) await eventually(() => askOffer(client, { ...pods[0], className }));
  const csrs = new Map<string, string>();
  await inParallel(pods, CONNECTIONS, async (pod) => csrs.set(pod.ip, await csrFor(await askOffer(client, pod))));

  const children = readFileSync(`/proc/${server.pid}/task/${server.pid}/children`, 'utf8').match(/\d+/g) ?? [];
  const cpuNow = () => [server.pid, ...children.map(Number)].reduce((sum, pid) => sum + cpuMicros(pid), 0);
  const measure = async (className: string) => {
    const before = cpuNow();
    const latencies = await inParallel(cycle(pods, stage.requests), CONNECTIONS, (pod) =>
      askCertificate(client, { ...pod, className }, csrs.get(pod.ip) ?? ''),
    );
    return { micros: (cpuNow() - before) / stage.requests, p99: percentile(latencies, 0.99) };
  };
  await interleaved(classes, 1, measure);
  const medianOf = await interleaved(classes, stage.rounds, measure);
  const [, processKiB] = /RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${children[0]}/status`, 'utf8')) ?? [];
  await server.stop();

  const figures = Object.keys(KEYS).flatMap((key) => {
    const [token, imported] = [medianOf(`${key}-token`), medianOf(`${key}-imported`)];
    return [
      [`${key}CpuMicros`, token.micros],
      [`${key}ImportedCpuMicros`, imported.micros],
      [`${key}RatioToImported`, imported.micros / token.micros],
      [`${key}P99Ms`, token.p99],
      [`${key}ImportedP99Ms`, imported.p99],
    ];
  });
  return {
    name: 'pkcs11',
    node: node.major,
    figures: { ...Object.fromEntries(figures), processMiB: Number(processKiB) / 1024 },
  };
}

/** Gives the variables that lead SoftHSM to the token. */
async function putClasses({ api, dir }: Stage): Promise<Record<string, string>> {
  const root = makeCa('Root');
  const token = await makeToken(join(dir, `softhsm-${process.pid}`));
  const put = async (name: string, content: object, source: object) => {
    await api.apply({ apiVersion: 'v1', kind: 'Secret', metadata: { namespace: PODTLS_NAMESPACE, name }, ...content });
    await api.apply({
      apiVersion: 'podtls.io/v1alpha1',
      kind: 'CredentialClass',
      metadata: { name },
      spec: { namespaceSelector: {}, source },
    });
  };
  for (const [key, keyType] of Object.entries(KEYS)) {
    const [name, secretName] = [`${key}-token`, `${key}-imported`];
    const stringData = {
      'tls.crt': (await token.addCa(key, keyType, root)).certificate,
      'ca.crt': root.cert,
      pin: PIN,
    };
    await put(
      name,
      { stringData },
      { pkcs11: { tokenLabel: 'podtls', keyLabel: key, certificateSecret: name, pinSecret: name } },
    );
    const imported = makeCa(key, { parent: root, key: makeKey(key as keyof typeof KEYS) });
    await put(secretName, { data: secretData(imported, root.cert) }, { importedCA: { secretName } });
  }
  return token.env;
}
