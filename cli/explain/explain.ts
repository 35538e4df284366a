/** `podtls explain`, for one pod or for a group of them. */
import type { V1Pod } from '@kubernetes/client-node';
import { EVENTS, PODS } from '../../kube/resources.ts';
import type { Clock } from '../../shared/process/clock.ts';
import { type Client, ifKnown, UNKNOWN } from '../cluster/client.ts';
import type { Problem } from '../cluster/pods.ts';
import { sharingReads } from '../cluster/shared-reads.ts';
import { describeGroup, type Group, noSuchPod, podsOf } from '../cluster/targets.ts';
import { createsPodsOf, titleOf, type Workload } from '../cluster/workloads.ts';
import { inBatches } from '../in-batches.ts';
import { EXIT, Failure } from '../outcome.ts';
import { gather } from './evidence.ts';
import { explain, type Report } from './report.ts';
import { workloadProblems } from './workload.ts';

interface ExplainFlags {
  namespace?: string;
  podtlsNamespace?: string;
}

/** `-o json` prints it as it is. It has either `workload` or `selector`. */
export interface GroupReport {
  namespace: string;
  workload?: string;
  selector?: string;
  /** Those of the workload itself. Each pod has its own. */
  problems: Problem[];
  pods: Report[];
  missingRights: string[];
}

export async function explainPod(client: Client, name: string, flags: ExplainFlags, clock: Clock): Promise<Report> {
  const namespace = flags.namespace ?? client.namespace;
  const pod = await client.get(PODS, { namespace, name });
  if (!pod) throw noSuchPod(namespace, name);
  return explain(await gather(client, pod, flags.podtlsNamespace), clock.now());
}

export async function explainGroup(
  client: Client,
  group: Group,
  flags: ExplainFlags,
  clock: Clock,
): Promise<GroupReport> {
  const namespace = flags.namespace ?? client.namespace;
  const found = await podsOf(client, namespace, group);
  if ('selector' in group && found.length === 0) {
    const fix = 'check it and -n. If a workload cannot create its pods, name it, as in deploy/NAME';
    throw new Failure(EXIT.cluster, `${describeGroup(group)} finds no pod in the namespace ${namespace}: ${fix}`);
  }
  const problems = 'workload' in group ? await checkWorkload(client, namespace, group.workload, found) : [];
  const reader = sharingReads(client);
  const pods = await inBatches(found, async (pod) =>
    explain(await gather(reader, pod, flags.podtlsNamespace), clock.now()),
  );
  const subject = 'workload' in group ? { workload: titleOf(group.workload) } : group;
  return { namespace, ...subject, problems, pods, missingRights: [...client.missingRights].sort() };
}

async function checkWorkload(client: Client, namespace: string, workload: Workload, pods: V1Pod[]): Promise<Problem[]> {
  const { kind, name } = workload;
  const [object, events] = await Promise.all([
    client.optional(`get ${kind.plural}`, client.get(kind, { namespace, name })),
    client.optional(
      'list events',
      client.list(EVENTS, namespace, { fieldSelector: 'reason=FailedCreate' }, (event) =>
        createsPodsOf(workload, event.involvedObject),
      ),
    ),
  ]);
  if (!object && pods.length === 0)
    throw new Failure(EXIT.cluster, `there is no ${kind.kind} ${namespace}/${name}: check the name and -n`);
  return workloadProblems({ workload, object: object ?? UNKNOWN, pods, failedCreates: ifKnown(events) ?? [] });
}
