/** What is known about the app itself: which certificate it serves, and whether it trusts the newest root. */

import { breakageOf, trustStaleMessage } from '../../issuer/index.ts';
import { refOf } from '../../kube/cluster.ts';
import { explainNoShell, runnerName, runnerWithoutShell } from '../../shared/contract/reload-command.ts';
import type { CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { unlistedBehind } from '../cluster/classes.ts';
import { ifKnown, UNKNOWN } from '../cluster/client.ts';
import type { Problem } from '../cluster/pods.ts';
import { hasStarted } from '../cluster/pods.ts';
import type { Evidence, Injected } from './evidence.ts';

export type Served = 'current' | 'stale' | 'unknown' | 'unchecked';

export interface AppTrust {
  trust: 'current' | 'behind' | 'unknown';
  problem?: Problem;
}

const SERVED_BY_EVENT: Record<string, Served> = {
  ServedCertificateStale: 'stale',
  ServedCertificateCurrent: 'current',
  VerifyPortSilent: 'unknown',
};

export function servedBy(credential: string, { events }: Evidence, injected: Injected): Served {
  const stale = gauge(injected, 'podtls_served_certificate_stale', credential);
  if (stale !== undefined) return stale ? 'stale' : 'current';
  if (gauge(injected, 'podtls_served_certificate_known', credential) === 0) return 'unknown';
  const reported = [...reportedByPort(credential, events).values()];
  if (reported.includes('stale')) return 'stale';
  return reported.length > 0 && !reported.includes('unknown') ? 'current' : 'unknown';
}

/** Of `ports`, those that Events call stale, or all of them once the Events have expired. */
export function stalePorts(credential: string, ports: number[], { events }: Evidence): number[] {
  const reported = reportedByPort(credential, events);
  const stale = ports.filter((port) => reported.get(port) === 'stale');
  return stale.length > 0 ? stale : ports;
}

function reportedByPort(credential: string, events: Evidence['events']): Map<number, Served | undefined> {
  const about = events.filter(
    ({ reason, message }) => reason in SERVED_BY_EVENT && message.includes(`"${credential}"`),
  );
  return new Map(
    about.map(({ reason, message }) => [Number(/port (\d+)/.exec(message)?.[1]), SERVED_BY_EVENT[reason]]),
  );
}

export function reloadProblem(credential: string, { pod, events }: Evidence): Problem[] {
  const runner = runnerWithoutShell(pod.status?.initContainerStatuses);
  if (runner === runnerName(credential)) return [{ reason: 'ReloadNeedsShell', message: explainNoShell(runner) }];
  // The issuer removes this Event after a success.
  return events
    .filter(({ reason, message }) => reason === 'ReloadFailed' && message.includes(`(credential "${credential}")`))
    .map(({ reason, message }) => ({ reason, message }));
}

/** Undefined where the class does not track it, or the app has not started. */
export function trustOf(
  { request, onTrustChange }: CredentialConfig,
  { pod, events }: Evidence,
  injected: Injected,
): AppTrust | undefined {
  if (!hasStarted(pod)) return undefined;
  const object = injected.classes.get(request.class);
  const ca = ifKnown(object)?.status?.ca;
  const { namespace, name } = refOf(pod);
  const listed = ca?.behind?.find(
    (each) => each.namespace === namespace && each.name === name && each.credential === request.credential,
  );
  if (ca && listed) {
    const message = trustStaleMessage(listed, request.class, breakageOf(ca), onTrustChange === 'evict');
    return { trust: 'behind', problem: { reason: 'TrustStale', message } };
  }
  if (ca?.podsBehind !== undefined && unlistedBehind(ca) === 0) return { trust: 'current' };
  if (object !== UNKNOWN && !ca) return undefined;
  // The class's list is cut short, or the user may not read it.
  const event = events.findLast(
    ({ reason, message }) => reason === 'TrustStale' && message.includes(`"${request.credential}"`),
  );
  return event ? { trust: 'behind', problem: { reason: event.reason, message: event.message } } : { trust: 'unknown' };
}

export function gauge({ metrics }: Injected, metric: string, credential: string): number | undefined {
  const samples = 'text' in metrics ? metrics.text.split('\n') : [];
  const sample = samples.find((line) => line.startsWith(`${metric}{`) && line.includes(`credential="${credential}"`));
  const value = Number(sample?.split(' ').at(-1));
  return Math.abs(value) < 1e12 ? value : undefined;
}
