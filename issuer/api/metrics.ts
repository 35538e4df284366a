import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import type { AnyInformer } from '../../kube/informer.ts';
import type { ClassCaStatus } from '../../kube/resources.ts';
import type { RefusalCode } from '../../shared/contract/refusal.ts';
import type { Pod } from '../cache/objects.ts';
import { REPLICA_PROBLEM_KINDS, type ReplicaProblem } from '../runtime/replica-problems.ts';
import { createVerdictMetrics } from './verdict-metrics.ts';

/** Read at each scrape. */
export interface Readings {
  cas(): (readonly [className: string, status: ClassCaStatus | undefined])[];
  unpublished(): Sample[];
  warnings(): Sample[];
  readiness(): Sample[];
  replicaProblems(): ReplicaProblem[];
  pods(): Pod[];
  informers(): AnyInformer[];
  waiting(): Iterable<{ podUid: string; code: RefusalCode }>;
  heldPolls(): number;
}

export interface IssuerMetrics {
  /** `className` must be a class that exists, or empty: callers choose the name. */
  issuance(className: string, result: 'success' | RefusalCode, count: number, seconds: number): void;
  callError(code: RefusalCode): void;
  /** A held poll has been woken to look again. */
  wakeUp(): void;
}

type Sample = [label: string, value: number];

export function createMetrics(registry: Registry, readings: Readings): IssuerMetrics {
  const registers = [registry];
  const gauge = (name: string, help: string, label: string, read: () => Sample[]): Gauge =>
    new Gauge({
      name,
      help,
      labelNames: [label],
      registers,
      collect() {
        this.reset();
        for (const [value, amount] of read()) this.set({ [label]: value }, amount);
      },
    });

  const caGauge = (name: string, help: string, read: (ca: ClassCaStatus) => number | undefined): Gauge =>
    gauge(name, help, 'class', () =>
      readings
        .cas()
        .map(([className, ca]): Sample => [className, read(ca ?? {}) ?? Number.NaN])
        .filter(([, value]) => !Number.isNaN(value)),
    );
  const seconds = (time = ''): number => Date.parse(time) / 1000;

  caGauge('podtls_ca_expiration_timestamp_seconds', 'When the CA that signs for a class expires.', (ca) =>
    seconds(ca.notAfter),
  );
  caGauge(
    'podtls_ca_lifetime_seconds',
    'The whole lifetime of that CA.',
    (ca) => seconds(ca.notAfter) - seconds(ca.notBefore),
  );
  caGauge(
    'podtls_ca_switch_timestamp_seconds',
    'When the published next root starts to sign, or would if no pod were behind.',
    (ca) => seconds(ca.earliestSwitchAt ?? ca.roots?.find(({ role }) => role === 'next')?.signsFrom),
  );
  caGauge('podtls_pods_behind', 'Pods that are not known to trust the newest root of a class.', (ca) => ca.podsBehind);
  gauge(
    'podtls_trust_unpublished_namespaces',
    "Namespaces whose podtls-trust lacks a class's present bundle.",
    'class',
    readings.unpublished,
  );
  gauge('podtls_class_ready', 'Whether this replica finds a class ready.', 'class', readings.readiness);
  gauge('podtls_class_warnings', 'Problems of a class that leave it ready.', 'class', readings.warnings);
  gauge('podtls_faults', 'Present problems of this replica, by kind.', 'kind', () =>
    REPLICA_PROBLEM_KINDS.map((kind) => [
      kind,
      readings.replicaProblems().filter((problem) => problem.kind === kind).length,
    ]),
  );
  createVerdictMetrics(registry, readings.pods);
  gauge('podtls_waiting_pods', 'Pods that this replica cannot serve right now, by reason.', 'reason', () => {
    const pods = new Map<string, Set<string>>([['WaitingForPodIP', new Set()]]);
    for (const { podUid, code } of readings.waiting())
      pods.set(code, (pods.get(code) ?? new Set<string>()).add(podUid));
    return [...pods].map(([code, { size }]) => [code, size]);
  });
  // Several watches can share a resource. The oldest cache is set last, so the gauge shows its age.
  gauge(
    'podtls_watch_age_seconds',
    'Time since the API server last showed a watch cache to be current.',
    'resource',
    () =>
      readings
        .informers()
        .map(({ plural, ageSeconds }): Sample => [plural, ageSeconds])
        .sort((a, b) => a[1] - b[1]),
  );
  new Gauge({
    name: 'podtls_held_polls',
    help: 'Long polls that this replica holds.',
    registers,
    collect() {
      this.set(readings.heldPolls());
    },
  });

  const wakeUps = new Counter({
    name: 'podtls_poll_wakeups_total',
    help: 'Times that a change woke a held poll.',
    registers,
  });
  const callErrors = new Counter({
    name: 'podtls_call_errors_total',
    help: 'Calls that ended in an error, by its code.',
    labelNames: ['code'],
    registers,
  });
  callErrors.inc({ code: 'InternalError' }, 0);
  const issuances = new Counter({
    name: 'podtls_issuances_total',
    help: 'Credentials issued, and calls for one that were refused, by class and result.',
    labelNames: ['class', 'result'],
    registers,
  });
  const duration = new Histogram({
    name: 'podtls_issuance_duration_seconds',
    help: "Time taken by the protocol's second step.",
    buckets: [0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1, 5, 30],
    registers,
  });
  return {
    callError: (code) => callErrors.inc({ code }),
    wakeUp: () => wakeUps.inc(),
    issuance(className, result, count, seconds) {
      issuances.inc({ class: className, result }, count);
      duration.observe(seconds);
    },
  };
}
