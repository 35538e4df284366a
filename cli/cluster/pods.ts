/** What a stored pod and its Events say about podtls. */

import type { CoreV1Event, V1Namespace, V1Pod } from '@kubernetes/client-node';
import { isOptedIn, trimNamespace, trimPod } from '../../issuer/index.ts';
import { optsIn } from '../../shared/annotations/parse.ts';
import { isExemptNamespace, SIDECAR_NAME } from '../../shared/contract/names.ts';
import { onceProgressOf } from '../../shared/contract/once.ts';
import { REFUSALS } from '../../shared/contract/refusal.ts';
import { exemptNamespace, unlabelledNamespace } from '../opt-in.ts';
import { ifKnown, type Known, UNKNOWN } from './client.ts';
import { type Installation, NOT_INSTALLED } from './installation.ts';

export interface Problem {
  reason: string;
  /** The cause, and the fix. */
  message: string;
}

export interface PodEvent extends Problem {
  time: string;
}

/** Every pod waits for a moment, so a cluster that starts pods all day is still healthy. */
export const ORDINARY_WAIT_MS = 60_000;
/** What a controller puts before our own words, when it cannot create a pod. */
export const WEBHOOK_DENIAL =
  /^.*?(admission webhook "inject\.podtls\.io" denied the request: |(?=failed calling webhook "inject\.podtls\.io"))/;
const GATE_FAILURE = /^Startup probe failed: (?=podtls credential)/;
const START_REASONS = ['Pulling', 'Pulled', 'Created', 'Started'];

/** An unreadable value counts as a request for injection, since the webhook would refuse the pod. */
export function asksForInjection({ metadata }: V1Pod): boolean {
  try {
    return optsIn(metadata?.annotations);
  } catch {
    return true;
  }
}

/** Whether the start gate has let the app through. */
export function hasStarted(pod: V1Pod): boolean {
  const once = onceProgressOf(pod);
  if (once) return once.written !== undefined;
  return pod.status?.initContainerStatuses?.find(({ name }) => name === SIDECAR_NAME)?.started === true;
}

export function namespaceProblem(
  pod: V1Pod,
  namespace: Known<V1Namespace | undefined>,
  ours: string,
): Problem | undefined {
  const name = trimPod(pod).namespace;
  if (isExemptNamespace(name, ours)) return { reason: 'NamespaceExempt', message: exemptNamespace(name) };
  if (namespace === UNKNOWN || !namespace || isOptedIn(trimNamespace(namespace), ours)) return undefined;
  return { reason: 'NamespaceNotOptedIn', message: unlabelledNamespace(name) };
}

/** Explains why a pod has the annotation but no sidecar. The result is never empty. */
export function whyNotInjected(
  pod: V1Pod,
  namespace: Known<V1Namespace | undefined>,
  installation: Installation,
): Problem[] {
  const { webhook } = installation;
  const problems = [namespaceProblem(pod, namespace, installation.namespace) ?? []].flat();
  if (problems[0]?.reason === 'NamespaceExempt') return problems;
  if (pod.metadata?.annotations?.['kubernetes.io/config.mirror']) {
    return [
      { reason: 'StaticPod', message: 'the kubelet starts a static pod without admission: run it from a DaemonSet' },
    ];
  }
  if (!webhook) return [{ reason: 'NotInstalled', message: NOT_INSTALLED }, ...problems];

  const recreate = 'A sidecar is added only at creation: replace the pod, as with kubectl rollout restart';
  const installedAt = ifKnown(webhook)?.metadata?.creationTimestamp;
  const createdAt = pod.metadata?.creationTimestamp;
  if (installedAt && createdAt && new Date(createdAt) <= new Date(installedAt)) {
    const message = `the pod was created at ${createdAt}, before podtls was installed at ${installedAt}. ${recreate}`;
    return [...problems, { reason: 'CreatedBeforeInstall', message }];
  }
  if (problems[0]) return [{ ...problems[0], message: `${problems[0].message}, then replace the pod` }];
  const causes = [
    namespace === UNKNOWN
      ? 'the namespace is not labelled, or was labelled later'
      : 'the namespace was labelled after the pod was created',
    'the pod was annotated later',
    ...(webhook === UNKNOWN ? ['the pod is older than podtls'] : []),
  ];
  return [{ reason: 'CreatedBeforeOptIn', message: `${causes.join(', or ')}. ${recreate}` }];
}

/** For a pod whose gate is shut: the latest message of the sidecar or the issuer, or else why the pod itself is pending. */
export function whyWaiting({ status }: V1Pod, events: PodEvent[]): Problem {
  const unscheduled = status?.conditions?.find((each) => each.type === 'PodScheduled' && each.status === 'False');
  if (unscheduled) return { reason: 'NotScheduled', message: `the pod has no node yet: ${unscheduled.message}` };
  const state = status?.initContainerStatuses?.find(({ name }) => name === SIDECAR_NAME)?.state;
  if (state?.running) {
    const gate = events.findLast(({ reason }) => reason === 'Unhealthy');
    // The issuer records each refusal once, so only the gate knows which of them still holds.
    const refusals = events.filter(({ reason }) => Object.hasOwn(REFUSALS, reason));
    const said =
      refusals.findLast(({ time, message }) => !gate || time >= gate.time || gate.message.includes(message)) ??
      gate ??
      events.findLast(({ reason }) => reason === 'InitContainerWaiting');
    if (said) return { reason: said === gate ? 'SidecarWaiting' : said.reason, message: said.message };
    return {
      reason: 'Starting',
      message: `the sidecar has reported nothing yet. If this lasts, read the log of container ${SIDECAR_NAME}`,
    };
  }
  const { reason = 'not created yet', message } = state?.waiting ?? state?.terminated ?? {};
  const detail = message ?? events.findLast((event) => event.reason === 'FailedMount')?.message;
  return {
    reason: 'SidecarNotRunning',
    message: `the sidecar is not running (${reason})${detail ? `: ${detail}` : ''}. See kubectl describe pod`,
  };
}

/** The issuer's Events, the start gate's and those about our volumes, oldest first. The waits of `pod` that are over are left out. */
export function podtlsEvents(events: CoreV1Event[], pod: V1Pod = {}): PodEvent[] {
  const gateOpenedAt = Math.max(...[...events.filter(isAppStart).map(timeOf), ...appStartsOf(pod)].map(Date.parse));
  return events
    .filter(
      ({ source, reason, message = '' }) =>
        source?.component === 'podtls-issuer' ||
        GATE_FAILURE.test(message) ||
        (reason === 'FailedMount' && message.includes('"podtls')),
    )
    .map((event) => ({
      time: timeOf(event),
      reason: event.reason ?? '',
      message: (event.message ?? '').replace(GATE_FAILURE, '').trim(),
    }))
    .filter(({ reason, time }) => !isWait(reason) || Date.parse(time) > gateOpenedAt)
    .sort((a, b) => a.time.localeCompare(b.time));
}

/** The kubelet turns to a pod's ordinary containers only after the start gate has opened. */
function isAppStart({ involvedObject, reason = '' }: CoreV1Event): boolean {
  return involvedObject.fieldPath?.startsWith('spec.containers{') === true && START_REASONS.includes(reason);
}

/** The same from the pod's own status, since the kubelet's Events may be dropped, and expire before ours. */
function appStartsOf({ status }: V1Pod): string[] {
  const initialized = status?.conditions?.find((each) => each.type === 'Initialized' && each.status === 'True');
  const states = (status?.containerStatuses ?? []).flatMap(({ state, lastState }) => [state, lastState]);
  const starts = states.map((state) => (state?.running ?? state?.terminated)?.startedAt);
  return [initialized?.lastTransitionTime, ...starts].flatMap((time) => (time ? String(time) : []));
}

/** Whether an Event with this reason says why the app has not started. */
function isWait(reason: string): boolean {
  if (reason === 'EvictionDisabled' || reason === 'EvictionBlocked') return false;
  return Object.hasOwn(REFUSALS, reason) || ['Unhealthy', 'FailedMount', 'InitContainerWaiting'].includes(reason);
}

export function timeOf({ lastTimestamp, eventTime, metadata }: CoreV1Event): string {
  return String(lastTimestamp ?? eventTime ?? metadata.creationTimestamp);
}
