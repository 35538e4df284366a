/** The metrics that come from the verdicts on pods. Every replica exports all of them. */
import { Gauge, type Registry } from 'prom-client';
import { REFUSALS } from '../../shared/contract/refusal.ts';
import { groupBy } from '../../shared/values/list.ts';
import type { Pod } from '../cache/objects.ts';
import { PROBLEM_REASONS, PROBLEM_STATUS, recordOf } from '../cache/record.ts';

/** Tenants choose the names of pods, so the series that name one are bounded. */
const MAX_SERIES = { perNamespace: 100, total: 2000 };

type Labels = Record<string, string>;

export function createVerdictMetrics(registry: Registry, allPods: () => Pod[]): void {
  const count = (
    name: string,
    help: string,
    labelNames: string[],
    read: (pods: Pod[]) => Labels[],
    zeros: Labels[] = [],
  ) =>
    new Gauge({
      name,
      help,
      labelNames,
      registers: [registry],
      collect() {
        this.reset();
        for (const labels of zeros) this.set(labels, 0);
        for (const labels of read(allPods().filter((pod) => pod.health && !pod.finished && !pod.terminating)))
          this.inc(labels);
      },
    });
  const statuses = ['True', 'False', 'Unknown'];

  count(
    'podtls_pods',
    'Running pods, by the status of their condition podtls.io/Healthy.',
    ['healthy'],
    (pods) => pods.map(({ health }) => ({ healthy: statuses.find((each) => each === health?.status) ?? 'Unknown' })),
    statuses.map((healthy) => ({ healthy })),
  );
  count(
    'podtls_pod_problem',
    'A present problem of a pod.',
    ['pod_namespace', 'pod_name', 'credential', 'class', 'reason', 'healthy'],
    problemSeries,
  );
  count(
    'podtls_refused_renewals',
    'Credentials of running pods whose renewal is refused, by reason.',
    ['reason'],
    (pods) =>
      pods
        .flatMap(({ record }) => record?.credentials.flatMap(({ refusal }) => refusal?.code ?? []) ?? [])
        .filter((code) => Object.hasOwn(REFUSALS, code))
        .map((reason) => ({ reason })),
  );
}

/** The gravest problems come first, and namespaces take turns, so that none can hide another's. */
function problemSeries(pods: Pod[]): Labels[] {
  const all = pods.flatMap((pod) =>
    pod.credentials.flatMap(({ name, class: className }) =>
      (recordOf(pod, name)?.problems ?? []).map(({ reason }) => ({
        pod_namespace: pod.namespace,
        pod_name: pod.name,
        credential: name,
        class: className,
        reason,
        healthy: PROBLEM_STATUS[reason],
      })),
    ),
  );
  const isUnknown = ({ healthy }: Labels): number => Number(healthy === 'Unknown');
  return [...groupBy(all, (labels) => labels.pod_namespace).values()]
    .flatMap((own) => [
      ...own
        .sort((a, b) => PROBLEM_REASONS.indexOf(a.reason) - PROBLEM_REASONS.indexOf(b.reason))
        .slice(0, MAX_SERIES.perNamespace)
        .entries(),
    ])
    .sort(([placeA, a], [placeB, b]) => isUnknown(a) - isUnknown(b) || placeA - placeB)
    .slice(0, MAX_SERIES.total)
    .map(([, labels]) => labels);
}
