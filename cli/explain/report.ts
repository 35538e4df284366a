/** From the evidence to the answer. `-o json` prints a Report as it is. */

import { isDeepStrictEqual } from 'node:util';
import { trimPod } from '../../issuer/index.ts';
import { annotationKey } from '../../shared/annotations/credential.ts';
import { parseAnnotations } from '../../shared/annotations/parse.ts';
import { INJECT_ANNOTATION, INJECTION_LABEL } from '../../shared/contract/names.ts';
import { onceProgressOf } from '../../shared/contract/once.ts';
import { REFUSALS } from '../../shared/contract/refusal.ts';
import type { AppliedPreset, CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { timestamp } from '../../shared/process/clock.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { ifKnown, UNKNOWN } from '../cluster/client.ts';
import {
  asksForInjection,
  hasStarted,
  namespaceProblem,
  ongoing,
  type PodEvent,
  type Problem,
  whyNotInjected,
  whyWaiting,
} from '../cluster/pods.ts';
import { missedOptIn } from '../opt-in.ts';
import type { AppTrust, Served } from './app.ts';
import { gauge, reloadProblem, servedBy, stalePorts, trustOf } from './app.ts';
import { type Entitlement, entitlementOf } from './entitlement.ts';
import type { Evidence, Injected } from './evidence.ts';

export type State = 'Ready' | 'AtRisk' | 'Waiting' | 'Refused' | 'NotInjected' | 'NotOptedIn' | 'Finished';

export interface CredentialReport extends Entitlement {
  name: string;
  class: string;
  source?: string;
  preset?: AppliedPreset;
  trustOnly?: boolean;
  hosts?: string;
  expiresAt?: string;
  /** What the app serves on its verify-port. */
  served: Served;
  /** Whether the app is known to trust the class's newest root. */
  trust?: AppTrust['trust'];
}

export interface Report {
  namespace: string;
  pod: string;
  state: State;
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
  const credentials =
    injected?.config.credentials.map((each) => describeCredential(each, evidence, injected, now)) ?? [];
  return {
    namespace: pod.metadata?.namespace ?? '',
    pod: pod.metadata?.name ?? '',
    ...(injected ? judgeInjected(evidence, injected, credentials) : judgeBare(evidence)),
    optIn: {
      annotation: pod.metadata?.annotations?.[INJECT_ANNOTATION] ?? null,
      namespaceLabel: namespace === UNKNOWN ? undefined : (namespace?.metadata?.labels?.[INJECTION_LABEL] ?? null),
      sidecar: injected !== undefined,
    },
    mode: injected && (injected.config.once ? 'once' : 'sidecar'),
    credentials,
    events,
    notes: injected ? notesOn(evidence, injected) : [],
    missingRights,
  };
}

function judgeBare({ pod, namespace, installation }: Evidence): Pick<Report, 'state' | 'problems'> {
  if (asksForInjection(pod)) {
    const requests = requestsOf(pod.metadata?.annotations);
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
  { pod, namespace, installation, events }: Evidence,
  { issuer }: Injected,
  credentials: CredentialReport[],
): Pick<Report, 'state' | 'problems'> {
  if (trimPod(pod).finished) return { state: 'Finished', problems: [] };
  const issuerIsDown = issuer !== UNKNOWN && !issuer?.status?.readyReplicas;
  const found = [
    namespaceProblem(pod, namespace, installation.namespace) ?? [],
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
  evidence: Evidence,
  injected: Injected,
  now: number,
): CredentialReport {
  const { request, preset } = config;
  const ports = (config.verifyPorts ?? []).map(({ port }) => port);
  const { credential: name, trustOnly, hosts } = request;
  const entitlement = entitlementOf(request, evidence, injected);
  const written = onceProgressOf(evidence.pod)?.written?.expiries.get(name);
  const expiry = written ? written / 1000 : gauge(injected, 'podtls_certificate_expiration_timestamp_seconds', name);
  const expiresAt = expiry === undefined ? undefined : timestamp(expiry * 1000);
  const served = ports.length > 0 ? servedBy(name, evidence, injected) : 'unchecked';
  const { problems } = entitlement;
  if (expiry !== undefined && expiry * 1000 <= now) {
    const cause = written
      ? 'with podtls.io/mode: once nothing renews it, so replace the pod'
      : 'the log of container podtls says why it was not renewed';
    problems.push({ reason: 'Expired', message: `credential "${name}" expired at ${expiresAt}: ${cause}` });
  } else {
    for (const { reason, message } of evidence.events)
      if (reason === 'CertificateExpiring' && message.startsWith(`credential "${name}" expires at ${expiresAt}`))
        problems.push({ reason, message });
  }
  if (served === 'stale') {
    const message = `the app serves an old certificate on port ${stalePorts(name, ports, evidence).join(' or ')}, and fails when that one expires: set or fix ${annotationKey(name, 'reload')}`;
    problems.push({ reason: 'ServedCertificateStale', message });
  }
  const { trust, problem } = trustOf(config, evidence, injected) ?? {};
  if (problem) problems.push(problem);
  problems.push(...reloadProblem(name, evidence));
  for (const { reason, message } of ongoing(evidence.events, 'RenewalRefused', now))
    if (message.startsWith(`credential "${name}"`)) problems.push({ reason, message });
  const source = ifKnown(injected.classes.get(request.class))?.status?.source;
  return { name, class: request.class, source, preset, trustOnly, hosts, ...entitlement, expiresAt, served, trust };
}

function notesOn({ pod }: Evidence, { config, metrics, issuer, classes }: Injected): string[] {
  const frozen = config.credentials.map(({ request }) => request);
  const notes = {
    'The annotations have changed since the pod was created. Only a new pod will follow them.': !isDeepStrictEqual(
      requestsOf(pod.metadata?.annotations),
      frozen,
    ),
    'The names were not checked against the class, and those that only a class can allow are not shown.': [
      ...classes.values(),
    ].includes(UNKNOWN),
    'The cluster domain is taken to be cluster.local.': issuer === UNKNOWN,
  };
  const noExpiry =
    hasStarted(pod) && !config.once && 'missing' in metrics ? [`The expiry is not known: ${metrics.missing}.`] : [];
  return [...noExpiry, ...Object.entries(notes).flatMap(([note, holds]) => (holds ? note : []))];
}

/** Through JSON, as the webhook would freeze them. */
function requestsOf(annotations: Record<string, string> | undefined): unknown {
  try {
    return JSON.parse(JSON.stringify(parseAnnotations(annotations)?.credentials.map(({ request }) => request) ?? []));
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    return error;
  }
}
