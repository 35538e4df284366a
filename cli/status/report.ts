/** `podtls status`. `-o json` prints a Status as it is. */

import type { CoreV1Event, V1Deployment, V1Pod } from '@kubernetes/client-node';
import { ISSUER_FAULT_MAX_AGE_MS, trimPod } from '../../issuer/index.ts';
import { refOf } from '../../kube/cluster.ts';
import type { AccountsStatus, ClassCaStatus, TokenVerification } from '../../kube/resources.ts';
import { CLASSES, DEPLOYMENTS, EVENTS, NAMESPACES, PODS } from '../../kube/resources.ts';
import { sidecarConfigOf } from '../../shared/contract/injected-pod.ts';
import { ISSUER_SERVICE, WEBHOOK_SERVICE } from '../../shared/contract/names.ts';
import { unique } from '../../shared/values/list.ts';
import { type Readiness, readinessOf, warningsOf } from '../cluster/classes.ts';
import { type Client, ifKnown, UNKNOWN } from '../cluster/client.ts';
import {
  findInstallation,
  type Installation,
  NOT_INSTALLED,
  servingRoots,
  tokenVerification,
} from '../cluster/installation.ts';
import {
  asksForInjection,
  hasStarted,
  ORDINARY_WAIT_MS,
  type Problem,
  podtlsEvents,
  timeOf,
  WEBHOOK_DENIAL,
  whyNotInjected,
  whyWaiting,
} from '../cluster/pods.ts';
import { EXIT, Failure } from '../outcome.ts';
import { readExpiredWebhooks } from './expired-webhooks.ts';
import { type Finding, RunningPods } from './running-pods.ts';

export interface Status {
  healthy: boolean;
  namespace: string;
  problems: string[];
  components: { name: string; ready: number; wanted: number; image?: string }[];
  servingRoots: ReturnType<typeof servingRoots>;
  /** Absent until an issuer has started, or if the user may not read it. */
  tokenVerification?: TokenVerification;
  classes: (Readiness & {
    name: string;
    warnings: string[];
    source?: string;
    ca?: ClassCaStatus;
    accounts?: AccountsStatus;
  })[];
  /** How many pods run with their credentials. Absent if the user may not list pods. */
  servedPods?: number;
  waitingPods: Finding[];
  /** Running pods whose condition `podtls.io/Healthy` is false, each with its worst problem. */
  unhealthyPods: Finding[];
  /** How many more have the status `Unknown`. */
  unknownPods: number;
  /** The credentials of those pods whose renewals the issuer refuses. */
  refusedRenewals: Finding[];
  podsWithoutSidecar: Finding[];
  /** Workloads whose pods the webhook has refused lately. */
  refusedWorkloads: Finding[];
  missingRights: string[];
}

type PodFindings = Pick<
  Status,
  | 'servedPods'
  | 'waitingPods'
  | 'unhealthyPods'
  | 'unknownPods'
  | 'refusedRenewals'
  | 'podsWithoutSidecar'
  | 'refusedWorkloads'
>;

export async function readStatus(
  client: Client,
  flags: { namespace?: string; podtlsNamespace?: string },
  now: number,
): Promise<Status> {
  const installation = await findInstallation(client, flags.podtlsNamespace);
  const { namespace, webhook } = installation;
  if (!webhook) throw new Failure(EXIT.problem, NOT_INSTALLED);
  const [components, classObjects, pods, replicaProblems, expiredWebhooks] = await Promise.all([
    Promise.all([WEBHOOK_SERVICE, ISSUER_SERVICE].map((name) => readComponent(client, namespace, name))).then((found) =>
      found.flat(),
    ),
    client.optional(`list ${CLASSES.plural}`, client.list(CLASSES)),
    readPods(client, installation, flags.namespace, now),
    readReplicaProblems(client, namespace, now),
    readExpiredWebhooks(client, namespace),
  ]);
  if (components.length === 0 && classObjects === UNKNOWN && pods.servedPods === undefined) {
    throw new Failure(EXIT.cluster, 'you may read neither podtls nor the pods: name a namespace of yours with -n');
  }
  const classes = (ifKnown(classObjects) ?? []).map((object) => ({
    name: refOf(object).name,
    ...readinessOf(object),
    warnings: warningsOf(object),
    source: object.status?.source,
    ca: object.status?.ca,
    accounts: object.status?.accounts,
  }));
  const roots = servingRoots(installation);
  const tokens = await tokenVerification(client, installation);
  const stuck = pods.waitingPods.filter(({ since }) => now - Date.parse(since) > ORDINARY_WAIT_MS);
  const problems = [
    ...components
      .filter(({ ready }) => ready === 0)
      .map(({ name }) => `${name} has no ready replica: kubectl -n ${namespace} describe deployment ${name}`),
    ...(webhook !== UNKNOWN && roots.length === 0
      ? [`the webhook has no caBundle, so annotated pods are refused: read the log of ${ISSUER_SERVICE}`]
      : []),
    ...expiredWebhooks,
    ...replicaProblems,
    ...classes.filter(({ ready }) => !ready).map(({ name, message }) => `class ${name} is not ready: ${message}`),
    ...classes.flatMap(({ name, warnings }) => warnings.map((message) => `class ${name}: ${message}`)),
    ...classes.flatMap(({ name, ca }) =>
      ca?.podsBehind ? `pods that are not known to trust the newest root of class ${name}: ${ca.podsBehind}` : [],
    ),
    ...(pods.unhealthyPods.length > 0 ? [`pods that are not healthy: ${pods.unhealthyPods.length}`] : []),
    ...(pods.refusedRenewals.length > 0
      ? [`credentials that are not being renewed: ${pods.refusedRenewals.length}`]
      : []),
    ...(stuck.length > 0 ? [`pods that have waited for over a minute: ${stuck.length}`] : []),
    ...(pods.podsWithoutSidecar.length > 0
      ? [`annotated pods that have no sidecar: ${pods.podsWithoutSidecar.length}`]
      : []),
  ];
  const missingRights = [...client.missingRights].sort();
  return {
    healthy: problems.length === 0,
    namespace,
    problems,
    components,
    servingRoots: roots,
    tokenVerification: tokens,
    classes,
    ...pods,
    missingRights,
  };
}

async function readComponent(client: Client, namespace: string, name: string): Promise<Status['components']> {
  const found = await client.optional(`get deployments in ${namespace}`, client.get(DEPLOYMENTS, { namespace, name }));
  if (found === UNKNOWN) return [];
  const { spec, status }: V1Deployment = found ?? {};
  return [
    {
      name,
      ready: status?.readyReplicas ?? 0,
      wanted: spec?.replicas ?? 0,
      image: spec?.template.spec?.containers[0]?.image,
    },
  ];
}

async function readReplicaProblems(client: Client, namespace: string, now: number): Promise<string[]> {
  const listing = client.list(EVENTS, namespace, { fieldSelector: 'reason=IssuerFault' });
  const events = ifKnown(await client.optional(`list events in ${namespace}`, listing)) ?? [];
  // A replica repeats its Event while the problem lasts, so an old one was left by a replica that is gone.
  return podtlsEvents(events)
    .filter(({ reason, time }) => reason === 'IssuerFault' && now - Date.parse(time) < ISSUER_FAULT_MAX_AGE_MS)
    .map(({ message }) => message);
}

async function readPods(
  client: Client,
  installation: Installation,
  namespace: string | undefined,
  now: number,
): Promise<PodFindings> {
  const scope = namespace ? `in ${namespace}` : 'in all namespaces (-n names one)';
  const running = new RunningPods(now);
  const needsLook = (pod: V1Pod): boolean => {
    const trimmed = trimPod(pod);
    if (trimmed.finished || trimmed.terminating) return false;
    if (!sidecarConfigOf(pod)) return asksForInjection(pod);
    if (hasStarted(pod)) running.add(trimmed);
    return !hasStarted(pod);
  };
  const [listed, warnings] = await Promise.all([
    client.optional(`list pods ${scope}`, client.list(PODS, namespace, {}, needsLook)),
    client.optional(
      `list events ${scope}`,
      client.list(EVENTS, namespace, { fieldSelector: 'type=Warning' }, concernsUs),
    ),
  ]);
  const pods = ifKnown(listed) ?? [];
  const events = ifKnown(warnings) ?? [];
  const bare = pods.filter((pod) => !sidecarConfigOf(pod));
  const readNamespace = async (name = '') =>
    [name, await client.optional('get namespaces', client.get(NAMESPACES, { name }))] as const;
  const namespaces = new Map(await Promise.all(unique(bare.map((pod) => refOf(pod).namespace)).map(readNamespace)));
  const finding = (pod: V1Pod, problem: Problem): Finding => ({
    ...refOf(pod),
    since: String(pod.metadata?.creationTimestamp),
    ...problem,
  });
  const eventsOf = ({ metadata }: V1Pod) =>
    podtlsEvents(events.filter(({ involvedObject }) => involvedObject.uid === metadata?.uid));
  return {
    servedPods: listed === UNKNOWN ? undefined : running.count,
    waitingPods: pods.filter(sidecarConfigOf).map((pod) => finding(pod, whyWaiting(pod, eventsOf(pod)))),
    ...running.findings,
    podsWithoutSidecar: bare.flatMap((pod) =>
      whyNotInjected(pod, namespaces.get(refOf(pod).namespace ?? ''), installation)
        .slice(0, 1)
        .map((problem) => finding(pod, problem)),
    ),
    refusedWorkloads: refusedWorkloads(events),
  };
}

function concernsUs(event: CoreV1Event): boolean {
  return podtlsEvents([event]).length > 0 || WEBHOOK_DENIAL.test(event.message ?? '');
}

/** A pod that the webhook refuses is never created, so its controller's Event is the only trace of it. */
function refusedWorkloads(events: CoreV1Event[]): Finding[] {
  const findings = events
    .filter(({ reason, message = '' }) => reason === 'FailedCreate' && WEBHOOK_DENIAL.test(message))
    .map((event) => ({
      namespace: event.involvedObject.namespace,
      name: `${event.involvedObject.kind}/${event.involvedObject.name}`,
      since: timeOf(event),
      reason: 'FailedCreate',
      message: (event.message ?? '').replace(WEBHOOK_DENIAL, ''),
    }))
    .sort((a, b) => a.since.localeCompare(b.since));
  return [...new Map(findings.map((each) => [`${each.namespace}/${each.name}`, each])).values()];
}
