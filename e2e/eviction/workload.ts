/** Deployments under constant watch, to show how many of their pods podtls takes away at once. */
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import {
  busyboxImage,
  defer,
  deployment,
  eventually,
  isReady,
  type Manifest,
  type Namespace,
  pod,
} from '../support/index.ts';
import { recordOf } from '../support/verdict.ts';

/** Enough for four slow replacements in a row. */
export const TURNS = { timeout: 240_000, interval: 500 };

const READS_KEY_ONCE = ['sh', '-c', 'cat /var/run/podtls/tls.key >/dev/null; exec sleep 86400'];
/** A pod stays unready for this long, so that two evictions which overlap are seen to. */
const SLOW_START = { postStart: { exec: { command: ['sleep', '3'] } } };

/** `replicas` has the size of each Deployment by its name. All their pods have the label `workload: NAME`. */
export async function startWorkload(
  ns: Namespace,
  name: string,
  annotations: Record<string, string>,
  replicas: Record<string, number>,
  container: object = {},
) {
  const image = await ns.cluster.load(busyboxImage());
  const template = { image, annotations, labels: { workload: name }, command: READS_KEY_ONCE };
  for (const [each, count] of Object.entries(replicas))
    await ns.create(
      deployment(pod({ ...template, name: each, container: { lifecycle: SLOW_START, ...container } }), count),
    );

  const size = Object.values(replicas).reduce((sum, count) => sum + count);
  const pods = async () =>
    (await ns.list('Pod', { labelSelector: `workload=${name}` })).filter(({ metadata }) => !metadata.deletionTimestamp);
  const first = await eventually(async () => {
    const ready = (await pods()).filter(isReady);
    expect(ready).toHaveLength(size);
    return ready.map(({ metadata }) => metadata.uid);
  }, TURNS);
  const isOriginal = ({ metadata }: Manifest) => first.includes(metadata.uid);

  let fewestReady = size;
  let isWatching = true;
  const watching = (async () => {
    for (; isWatching; await sleep(500)) fewestReady = Math.min(fewestReady, (await pods()).filter(isReady).length);
  })();
  defer(() => {
    isWatching = false;
    return watching;
  });

  return {
    /** The first pods, but for those that have been evicted. */
    originals: async () => (await pods()).filter(isOriginal),
    fewestReady: () => fewestReady,
    /** Resolves once that many of the first pods have gone, and as many others are Ready. */
    replaced: (count = size) =>
      eventually(async () => {
        const replacements = (await pods()).filter((each) => !isOriginal(each) && isReady(each));
        expect(replacements.length).toBeGreaterThanOrEqual(count);
      }, TURNS),
  };
}

/** Resolves once nine tenths of the life of each pod's first certificate are over. Evictions are due by eight tenths. */
export async function pastEvictionTime(pods: () => Promise<Manifest[]>): Promise<void> {
  await eventually(async () => {
    for (const { holds, mayHold, certificate } of (await pods()).map((each) => recordOf(each).report)) {
      const { issuedAt, notAfter } = holds ?? mayHold ?? certificate;
      expect(Date.now()).toBeGreaterThan(issuedAt + (notAfter - issuedAt) * 0.9);
    }
  }, TURNS);
}
