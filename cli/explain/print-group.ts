import { quote } from '../../shared/values/errors.ts';
import { groupBy, unique } from '../../shared/values/list.ts';
import { lines, oneLine, section } from '../text.ts';
import type { GroupReport } from './explain.ts';
import { printReport } from './print.ts';
import type { Report } from './report.ts';

/** Pods in the same state for the same reasons read alike, so only the first of each such set is shown in full. */
export function printGroup(
  { namespace, workload, selector = '', problems, pods, missingRights }: GroupReport,
  now: number,
): string {
  const count = pods.length === 1 ? '1 pod' : `${pods.length || 'no'} pods`;
  const alike = [...groupBy(pods, (pod) => `${pod.state} ${reasonsOf(pod)}`).values()];
  const summary = lines([
    oneLine(
      `${workload ? `${workload} has` : `The selector ${quote(selector)} finds`} ${count} in the namespace ${namespace}.`,
    ),
    ...section(
      'Problems',
      problems.map(({ reason, message }) => [reason, message]),
    ),
    ...section(
      'Pods',
      pods.map((pod) => [pod.pod, pod.state, reasonsOf(pod)]),
    ),
    ...section(
      'Not checked, since you may not',
      missingRights.map((right) => [right]),
    ),
  ]);
  const details = alike.flatMap((set) => set.slice(0, 1)).map((pod) => printReport({ ...pod, missingRights: [] }, now));
  return [summary, ...details].join('\n');
}

function reasonsOf({ problems }: Report): string {
  return unique(problems.map(({ reason }) => reason)).join(', ');
}
