/** Runs a demo on a local podtls, and leaves no key on the disk however it ends. */

import type { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import type { V1Pod } from '@kubernetes/client-node';
import { admitPod } from '../../rig/admission.ts';
import { LocalPod } from '../../rig/local-pod.ts';
import { type LocalOptions, startLocalPodtls } from '../../rig/local-podtls.ts';
import { EXIT, type Outcome } from '../outcome.ts';

export type Say = (line: string) => void;
/** Passes a pod through the webhook, and prepares its volumes. Throws InvalidValue if it is refused. */
export type CreatePod = (pod: V1Pod) => Promise<LocalPod>;

export const STAND_IN_NOTE =
  'This runs the real webhook, issuer and sidecar on loopback. The cluster is a stand-in, in memory.';

export async function withLocalPodtls(
  options: LocalOptions,
  signal: AbortSignal,
  story: (createPod: CreatePod) => Promise<Outcome>,
): Promise<Outcome> {
  const interrupted = once(signal, 'abort').then((): Outcome => ({ exitCode: EXIT.problem }));
  const podtls = await startLocalPodtls(options);
  const pods: LocalPod[] = [];
  const createPod: CreatePod = async (manifest) => {
    const admitted = await admitPod(podtls, manifest);
    signal.throwIfAborted();
    const pod = await LocalPod.create(podtls, admitted);
    pods.push(pod);
    return pod;
  };
  try {
    return await Promise.race([story(createPod), interrupted]);
  } finally {
    for (const pod of pods) await pod.remove();
    await podtls.stop();
  }
}

export function namesIn({ subjectAltName }: X509Certificate): string[] {
  return subjectAltName?.split(', ').map((name) => name.replace(/^(DNS|URI|IP Address):/, '')) ?? [];
}
