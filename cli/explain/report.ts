/** From the evidence to the answer. `-o json` prints a Report as it is. */

import { isDeepStrictEqual } from 'node:util';
import { type Pod, recordOf, trimPod } from '../../issuer/index.ts';
import { refOf } from '../../kube/cluster.ts';
import { namesOwnPreset, parseAnnotations } from '../../shared/annotations/parse.ts';
import type { Presets } from '../../shared/annotations/presets.ts';
import { INJECT_ANNOTATION, INJECTION_LABEL } from '../../shared/contract/names.ts';
import { onceProgressOf } from '../../shared/contract/once.ts';
import type { ProxyConfig } from '../../shared/contract/proxy.ts';
import { REFUSALS } from '../../shared/contract/refusal.ts';
import { explainNoShell, runnerName, runnerWithoutShell } from '../../shared/contract/reload-command.ts';
import type { AppliedPreset, CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { timestamp } from '../../shared/process/clock.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { ifKnown, UNKNOWN } from '../cluster/client.ts';
import {
  asksForInjection,
  hasStarted,
  namespaceProblem,
  type PodEvent,
  type Problem,
  whyNotInjected,
  whyWaiting,
} from '../cluster/pods.ts';
import { doubtsOf, failuresOf } from '../cluster/verdict.ts';
import { missedOptIn } from '../opt-in.ts';
import { type AppState, appStateOf, listedAsBehind } from './app.ts';
import { type Entitlement, entitlementOf, needsNoOptIn } from './entitlement.ts';
import type { Evidence, Injected } from './evidence.ts';
import { formatReload } from './reload.ts';

export type State = 'Ready' | 'AtRisk' | 'Waiting' | 'Refused' | 'NotInjected' | 'NotOptedIn' | 'Finished';

export interface CredentialReport extends Entitlement, AppState {
  name: string;
  class: string;
  source?: string;
  preset?: AppliedPreset;
  trustOnly?: boolean;
  hosts?: string;
  /** As `podtls.io/reload` would state it. */
  reload: string;
  proxy?: ProxyConfig;
  /** Of the certificate in the files. */
  serial?: string;
  expiresAt?: string;
}

export interface Report {
  namespace: string;
  pod: string;
  state: State;
  /** The status of the condition `podtls.io/Healthy`. Absent until the issuer has written it. */
  healthy?: string;
  /** `namespaceLabel` is null if it is not set, and absent if the user may not read it. */
  optIn: { annotation: string | null; namespaceLabel?: string | null; sidecar: boolean };
  /** Absent for a pod that podtls has not injected. */
  mode?: 'sidecar' | 'once';
  /** The problems of the pod and of each of its credentials. */
  problems: Problem[];
  credentials: CredentialReport[];
  events: PodEvent[];
  notes: string[];
  missingRights: string[];
}

export function explain(evidence: Evidence, now: number): Report {
  const { pod, namespace, injected, events, missingRights } = evidence;
  const trimmed = trimPod(pod);
  const describe = (config: CredentialConfig): CredentialReport[] =>
    injected ? [describeCredential(config, trimmed, evidence, injected, now)] : [];
  const credentials = injected?.config.credentials.flatMap(describe) ?? [];
  const doubts = trimmed.record?.credentials.flatMap(doubtsOf).map(({ message }) => `Not known: ${message}.`) ?? [];
  return {
    namespace: pod.metadata?.namespace ?? '',
    pod: pod.metadata?.name ?? '',
    ...(injected ? judgeInjected(evidence, injected, credentials) : judgeBare(evidence)),
    healthy: trimmed.health?.status,
    optIn: {
      annotation: pod.metadata?.annotations?.[INJECT_ANNOTATION] ?? null,
      namespaceLabel: namespace === UNKNOWN ? undefined : (namespace?.metadata?.labels?.[INJECTION_LABEL] ?? null),
      sidecar: injected !== undefined,
    },
    mode: injected && (injected.config.once ? 'once' : 'sidecar'),
    credentials,
    events,
    notes: injected ? [...doubts, ...notesOn(evidence, injected)] : [],
    missingRights,
  };
}

function judgeBare({ pod, namespace, installation }: Evidence): Pick<Report, 'state' | 'problems'> {
  if (asksForInjection(pod)) {
    const { annotations } = pod.metadata ?? {};
    // Only the webhook knows an admin's presets, and so whether the other annotations go with them.
    const requests = namesOwnPreset(annotations) ? undefined : requestsOf(annotations, []);
    const invalid =
      requests instanceof InvalidValue ? [{ reason: 'InvalidAnnotation', message: requests.message }] : [];
    return { state: 'NotInjected', problems: [...whyNotInjected(pod, namespace, installation), ...invalid] };
  }
  const message =
    missedOptIn(pod.metadata) ??
    `the pod does not ask for a certificate: set the annotation ${INJECT_ANNOTATION}: "true" in its template, not on the workload itself`;
  const more = namespaceProblem(pod, namespace, installation.namespace) ?? [];
  return { state: 'NotOptedIn', problems: [{ reason: 'NotAnnotated', message }].concat(more) };
}

function judgeInjected(
  evidence: Evidence,
  injected: Injected,
  credentials: CredentialReport[],
): Pick<Report, 'state' | 'problems'> {
  const { pod, namespace, installation, events } = evidence;
  const { issuer, config } = injected;
  if (trimPod(pod).finished) return { state: 'Finished', problems: [] };
  const issuerIsDown = issuer !== UNKNOWN && !issuer?.status?.readyReplicas;
  const ofNamespace = namespaceProblem(pod, namespace, installation.namespace);
  const isServedAnyway =
    ofNamespace?.reason === 'NamespaceNotOptedIn' &&
    config.credentials.every(({ request }) => needsNoOptIn(request, evidence, injected));
  const found = [
    isServedAnyway ? [] : (ofNamespace ?? []),
    issuerIsDown
      ? { reason: 'IssuerDown', message: 'no issuer is ready, so nothing is issued or renewed: see "podtls status"' }
      : [],
    ...credentials.map(({ problems }) => problems),
  ].flat();
  const problems = [...new Map(found.map((problem) => [problem.message, problem])).values()];
  if (hasStarted(pod)) return { state: problems.length > 0 ? 'AtRisk' : 'Ready', problems };
  if (problems.length === 0) problems.push(whyWaiting(pod, events));
  return { state: problems.some(isRefusal) ? 'Refused' : 'Waiting', problems };
}

function isRefusal({ reason }: Problem): boolean {
  return Object.entries(REFUSALS).some(([code, rule]) => code === reason && !('waiting' in rule));
}

function describeCredential(
  config: CredentialConfig,
  trimmed: Pod,
  evidence: Evidence,
  injected: Injected,
  now: number,
): CredentialReport {
  const { pod } = evidence;
  const { request, preset } = config;
  const { credential: name, trustOnly, hosts } = request;
  const status = ifKnown(injected.classes.get(request.class))?.status;
  const entitlement = entitlementOf(request, evidence, injected);
  const record = recordOf(trimmed, name);
  const app = appStateOf(config, record, trimmed);
  const { serial, notAfter } = record?.report?.certificate ?? onceProgressOf(pod)?.written?.credentials.get(name) ?? {};

  const problems = record ? failuresOf(record, now) : [];
  const lacks = (reason: string): boolean => !problems.some((each) => each.reason === reason);
  const behind = listedAsBehind(config, refOf(pod), status?.ca);
  if (behind && lacks(behind.reason)) problems.push(behind);
  const runner = runnerWithoutShell(pod.status?.initContainerStatuses);
  if (runner === runnerName(name) && lacks('ReloadNeedsShell'))
    problems.push({ reason: 'ReloadNeedsShell', message: explainNoShell(runner) });
  const hasRoots = hasStarted(pod) && (app.trust !== 'unknown' || !status || status.ca);
  return {
    name,
    class: request.class,
    source: status?.source,
    preset,
    trustOnly,
    hosts,
    reload: formatReload(config.reload),
    proxy: config.proxy,
    ...entitlement,
    problems: [...entitlement.problems, ...problems],
    serial,
    expiresAt: notAfter === undefined ? undefined : timestamp(notAfter),
    ...app,
    ...(behind && { trust: 'behind', trustBasis: undefined }),
    ...(!hasRoots && { trust: undefined }),
  };
}

function notesOn({ pod }: Evidence, { config, issuer, classes }: Injected): string[] {
  const frozen = config.credentials.map(({ request }) => request);
  const notes = {
    'The annotations have changed since the pod was created. Only a new pod will follow them.': !isDeepStrictEqual(
      requestsOf(pod.metadata?.annotations, config.credentials),
      frozen,
    ),
    'The names were not checked against the class, and those that only a class can allow are not shown.': [
      ...classes.values(),
    ].includes(UNKNOWN),
    'The cluster domain is taken to be cluster.local.': issuer === UNKNOWN,
  };
  return Object.entries(notes).flatMap(([note, holds]) => (holds ? note : []));
}

/** Through JSON, as the webhook would freeze them. An admin's presets are known only by what they set in this pod. */
function requestsOf(annotations: Record<string, string> | undefined, frozen: CredentialConfig[]): unknown {
  const presets: Presets = {};
  for (const { app, options } of frozen.flatMap(({ preset }) => preset ?? []))
    presets[app] = { ...presets[app], ...options };
  try {
    return JSON.parse(
      JSON.stringify(parseAnnotations(annotations, presets)?.credentials.map(({ request }) => request) ?? []),
    );
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    return error;
  }
}
