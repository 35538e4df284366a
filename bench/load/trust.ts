/** What one new root costs a replica, where every class selects every namespace. */
import { readFileSync } from 'node:fs';
import { setPriority } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../../e2e/support/eventually.ts';
import {
  INJECTION_ENABLED,
  INJECTION_LABEL,
  ROTATE_ANNOTATION,
  TRUST_CONFIG_MAP,
} from '../../shared/contract/names.ts';
import { progress, type Result } from '../result.ts';
import { inParallel } from '../sampling.ts';
import { memoryMiB } from '../usage.ts';
import { type Podtls, startIssuer } from './programs.ts';
import type { NodeBinary, Stage } from './stage.ts';

const CLASSES = 200;
const NAMESPACES = 1000;
const SLOWLY = { timeout: 900_000, interval: 1000 };
const names = (prefix: string, length: number): string[] => Array.from({ length }, (_, index) => `${prefix}-${index}`);

export async function trust(stage: Stage, node: NodeBinary): Promise<Result> {
  const env = { ...stage.issuer.env, NODE_OPTIONS: '--require=./bench/load/longest-step.cjs' };
  const issuer = await startIssuer({ ...stage, issuer: { ...stage.issuer, env } }, node);
  // The API server keeps both cores busy, and a wait for a core would count as a step of the issuer.
  setPriority(issuer.server.pid, -15);
  await inParallel(names('wide', CLASSES), 4, (name) => putClass(stage, name, {}));
  await putClass(stage, 'narrow', { matchLabels: { 'kubernetes.io/metadata.name': 'tenant-0' } });
  await eventually(async () => (await issuer.metric('podtls_class_ready')) >= CLASSES + 2, SLOWLY);

  await addNamespaces(stage, NAMESPACES / 10);
  const few = await newRoot(stage, issuer, 'wide-0');
  await addNamespaces(stage, NAMESPACES);
  const many = await newRoot(stage, issuer, 'wide-1');
  const narrow = await newRoot(stage, issuer, 'narrow');

  const { data } = await stage.api.in('tenant-1').get('ConfigMap', TRUST_CONFIG_MAP);
  const writtenMiB = (NAMESPACES * JSON.stringify(data).length) / 2 ** 20;
  const ratioForEachByte = many.cpuMs / (10 * few.cpuMs);
  const longestStepMs = Math.max(few.longestStepMs, many.longestStepMs, narrow.longestStepMs);
  return {
    name: 'trust',
    node: node.major,
    figures: {
      writtenMiB,
      cpuMs: many.cpuMs,
      cpuMsForEachMiB: many.cpuMs / writtenMiB,
      cpuMsWithATenthOfTheNamespaces: few.cpuMs,
      cpuMsForAClassOfOneNamespace: narrow.cpuMs,
      ratioForEachByte,
      longestStepMs,
      peakMiB: memoryMiB(issuer.server.pid, 'VmHWM'),
    },
    budgets: {
      'a byte costs at most 1.25 times as much as with a tenth of the namespaces': ratioForEachByte <= 1.25,
      'no step over 100 ms': longestStepMs <= 100,
    },
  };
}

function putClass({ api }: Stage, name: string, namespaceSelector: object): Promise<unknown> {
  const spec = { namespaceSelector, source: { managedCA: {} } };
  return api.apply({ apiVersion: 'podtls.io/v1alpha1', kind: 'CredentialClass', metadata: { name }, spec });
}

async function addNamespaces({ api }: Stage, count: number): Promise<void> {
  progress(`${count} namespaces`);
  const labels = { [INJECTION_LABEL]: INJECTION_ENABLED };
  const all = names('tenant', count);
  await inParallel(all, 4, (name) => api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } }));
  // The issuer writes them in this order.
  await inParallel(all.slice(-8), 1, (name) =>
    eventually(() => api.in(name).get('ConfigMap', TRUST_CONFIG_MAP), SLOWLY),
  );
}

/** From the request until the root is published, and the replica is idle again. */
async function newRoot(
  { api }: Stage,
  issuer: Podtls,
  name: string,
): Promise<{ cpuMs: number; longestStepMs: number }> {
  progress(`a new root for ${name}`);
  const idle = () => eventually(async () => (await issuer.server.cpuDuring(() => sleep(1000)))[0] < 20_000, SLOWLY);
  await idle();
  await longestStepMs(issuer);
  const [micros] = await issuer.server.cpuDuring(async () => {
    await api.patch('CredentialClass', name, { metadata: { annotations: { [ROTATE_ANNOTATION]: 'bench' } } });
    await eventually(async () => (await api.get('CredentialClass', name)).status.ca.stage === 'Waiting', SLOWLY);
    await idle();
  });
  return { cpuMs: micros / 1000, longestStepMs: await longestStepMs(issuer) };
}

/** Since the last call. */
async function longestStepMs({ server }: Podtls): Promise<number> {
  const logged = (): string[] => readFileSync(server.log, 'utf8').match(/(?<=^longest step: ).*/gm) ?? [];
  const count = logged().length;
  process.kill(server.pid, 'SIGUSR2');
  return Number(await eventually(() => logged()[count] ?? false));
}
