/** `podtls renew`: sets `podtls.io/renew` on pods, and can follow their records until each app has its new certificate. */
import type { V1Pod } from '@kubernetes/client-node';
import { recordOf, trimPod } from '../../issuer/index.ts';
import { ignoring, refOf } from '../../kube/cluster.ts';
import { PODS } from '../../kube/resources.ts';
import { renewRequestOf } from '../../shared/contract/app-report.ts';
import { sidecarConfigOf } from '../../shared/contract/injected-pod.ts';
import { DEFAULT_CREDENTIAL, RENEW_ANNOTATION } from '../../shared/contract/names.ts';
import type { Clock } from '../../shared/process/clock.ts';
import { formatDuration } from '../../shared/values/duration.ts';
import type { Client } from '../cluster/client.ts';
import { asksForInjection } from '../cluster/pods.ts';
import { describeGroup, noSuchPod, podsOf, type Target } from '../cluster/targets.ts';
import { inBatches } from '../in-batches.ts';
import { EXIT, Failure } from '../outcome.ts';
import { oneLine } from '../text.ts';
import { needsNewPod, nothingToRenew, POD_GONE, podObstacle, restartsApp } from './obstacles.ts';
import { type Renewal, RenewalProgress } from './progress.ts';

export interface RenewFlags {
  namespace?: string;
  wait?: boolean;
  /** In seconds. */
  timeout: number;
}

interface Run {
  client: Client;
  clock: Clock;
  say(line: string): void;
}

interface PodRenewal {
  pod: V1Pod;
  items: Renewal[];
  followed: RenewalProgress[];
}

const POLL_MS = 300;
/** With many pods the pauses grow, so that the API server gets at most 20 reads a second. */
const POLL_MS_PER_POD = 50;

export async function renew(
  run: Run,
  target: Target,
  flags: RenewFlags,
): Promise<{ namespace: string; items: Renewal[] }> {
  const namespace = flags.namespace ?? run.client.namespace;
  const pods = await findPods(run.client, namespace, target);
  const restarting = pods.filter(restartsApp).length;
  if (restarting > 1)
    throw new Failure(
      EXIT.problem,
      `the reload of ${restarting} of these pods restarts the app, and all would be down at once: renew one pod at a time`,
    );
  const annotations = { [RENEW_ANNOTATION]: new Date(run.clock.now()).toISOString() };
  const renewals = await inBatches(pods, (pod) => request(run, pod, annotations));
  if (flags.wait) await follow(run, renewals, flags.timeout);
  return { namespace, items: renewals.flatMap(({ items }) => items) };
}

/** What goes to standard error. A request that renews nothing at all has failed. */
export function remarksOn(items: Renewal[]): { notes: string[]; warnings: string[]; errors: string[] } {
  const having = (result: Renewal['result']): string[] =>
    items
      .filter((each) => each.result === result && each.message)
      .map((each) => `${subjectOf(each)}: ${result === 'Skipped' ? 'nothing to renew, since ' : ''}${each.message}`);
  const isAllSkipped = items.every(({ result }) => result === 'Skipped');
  return {
    notes: isAllSkipped ? [] : having('Skipped'),
    warnings: having('Requested'),
    errors: having(isAllSkipped ? 'Skipped' : 'Failed'),
  };
}

async function findPods(client: Client, namespace: string, target: Target): Promise<V1Pod[]> {
  if ('pod' in target) {
    const pod = await client.getToPatch(PODS, { namespace, name: target.pod });
    if (!pod) throw noSuchPod(namespace, target.pod);
    return [pod];
  }
  const pods = (await podsOf(client, namespace, target)).filter((pod) => {
    const { finished, terminating } = trimPod(pod);
    return !finished && !terminating && (sidecarConfigOf(pod) || asksForInjection(pod));
  });
  if (pods.length > 0) return pods;
  throw new Failure(
    EXIT.cluster,
    `${describeGroup(target)} has no running pod with a credential in the namespace ${namespace}: see "podtls list"`,
  );
}

async function request({ client, say }: Run, pod: V1Pod, annotations: Record<string, string>): Promise<PodRenewal> {
  const { name } = refOf(pod);
  const failed = (message: string): PodRenewal => ({
    pod,
    items: [{ pod: name, result: 'Failed', steps: [], message }],
    followed: [],
  });
  const obstacle = podObstacle(pod);
  if (obstacle) return failed(obstacle);

  const followed = (sidecarConfigOf(pod)?.credentials ?? []).map((config) => {
    const { credential } = config.request;
    const record = recordOf(trimPod(pod), credential);
    const nothing = nothingToRenew(config, record);
    const renewal: Renewal = {
      pod: name,
      credential,
      result: nothing ? 'Skipped' : 'Requested',
      steps: [],
      message: nothing ?? needsNewPod(config, record),
    };
    return new RenewalProgress(renewal, config, renewRequestOf(annotations), (step, detail) =>
      say(oneLine(`${subjectOf(renewal)} ${step}: ${detail}`)),
    );
  });
  if (followed.some(({ isPending }) => isPending)) {
    const isStored = await client.annotate(PODS, refOf(pod), annotations).then(() => true, ignoring(404));
    if (!isStored) return failed(POD_GONE);
    say(`pod/${name} renewal requested`);
  }
  return { pod, items: followed.map(({ renewal }) => renewal), followed };
}

async function follow({ client, clock }: Run, renewals: PodRenewal[], timeout: number): Promise<void> {
  const deadline = clock.elapsed() + timeout * 1000;
  const pendingOf = ({ followed }: PodRenewal): RenewalProgress[] => followed.filter(({ isPending }) => isPending);
  const open = (): PodRenewal[] => renewals.filter((each) => pendingOf(each).length > 0);
  while (open().length > 0 && clock.elapsed() < deadline) {
    await clock.sleep(Math.min(Math.max(POLL_MS, open().length * POLL_MS_PER_POD), deadline - clock.elapsed()));
    await inBatches(open(), async (each) => {
      const found = await client.getToPatch(PODS, refOf(each.pod));
      // A StatefulSet's new pod has the name of the old one.
      const same = found?.metadata?.uid === each.pod.metadata?.uid ? found : undefined;
      for (const progress of pendingOf(each)) progress.look(same, clock.now());
    });
  }
  for (const progress of renewals.flatMap(pendingOf)) progress.timeOut(formatDuration(timeout), clock.now());
}

function subjectOf({ pod, credential = DEFAULT_CREDENTIAL }: Renewal): string {
  return credential === DEFAULT_CREDENTIAL ? `pod/${pod}` : `pod/${pod} (credential ${credential})`;
}
