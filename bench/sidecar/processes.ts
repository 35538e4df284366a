/** The sidecar's bundles as processes of this machine, against the real issuer over a cluster in memory. */
import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { PUBLIC_ROOTS } from '../../e2e/support/podtls-image.ts';
import { NAMESPACES } from '../../kube/resources.ts';
import { admitPod } from '../../rig/admission.ts';
import { LocalPod } from '../../rig/local-pod.ts';
import { type LocalPodtls, startLocalPodtls } from '../../rig/local-podtls.ts';
import { INJECTION_ENABLED, INJECTION_LABEL } from '../../shared/contract/names.ts';
import { CONFIG_ENV, POD_IPS_ENV } from '../../shared/contract/sidecar-config.ts';

const NAMESPACE = 'bench';
const POD_IP = '10.0.0.7';
/** A pod's volumes are in memory. */
const VOLUMES = '/dev/shm';

export interface BenchPod {
  /** Node's arguments, as the webhook wrote them. */
  sidecar: string[];
  env: Record<string, string>;
  remove(): Promise<void>;
}

export type Child = ChildProcessByStdio<null, Readable, null> & { pid: number };

export async function startPodtls(): Promise<LocalPodtls> {
  const unlimited = { burst: 1e6, perSecond: 1e6 };
  const podtls = await startLocalPodtls({ settings: { perPod: unlimited } });
  podtls.cluster.put(NAMESPACES, { metadata: { name: NAMESPACE, labels: { [INJECTION_LABEL]: INJECTION_ENABLED } } });
  return podtls;
}

export async function createPod(podtls: LocalPodtls, annotations: Record<string, string> = {}): Promise<BenchPod> {
  const metadata = { name: 'web', namespace: NAMESPACE, annotations: { 'podtls.io/inject': 'true', ...annotations } };
  const spec = { nodeName: 'node-1', containers: [{ name: 'app', image: 'app' }] };
  const pod = await LocalPod.create(podtls, await admitPod(podtls, { metadata, spec }), VOLUMES);
  await pod.reportIPs([POD_IP]);
  const [container] = pod.pod.spec?.initContainers ?? [];
  return {
    sidecar: (container?.command ?? []).slice(1).map((arg) => arg.replace('/app/', 'dist/')),
    env: {
      ...PUBLIC_ROOTS,
      ...Object.fromEntries(container?.env?.map(({ name, value = '' }) => [name, value]) ?? []),
      [CONFIG_ENV]: JSON.stringify({ ...pod.config, metricsPort: 0 }),
      [POD_IPS_ENV]: POD_IP,
    },
    remove: () => pod.remove(),
  };
}

export function launch(node: string, args: string[], env: Record<string, string> = {}): Child {
  return spawn(node, args, { env, stdio: ['ignore', 'pipe', 'inherit'] }) as Child;
}

/** The sidecar's log. It ends only if the sidecar does, which is a failure. */
export async function* logOf(child: Child): AsyncGenerator<Record<string, unknown>> {
  for await (const line of createInterface(child.stdout)) {
    const entry = JSON.parse(line);
    if (entry.msg === 'waiting') throw new Error(`the sidecar is waiting: ${entry.reason}`);
    yield entry;
  }
  throw new Error('the sidecar has ended');
}
