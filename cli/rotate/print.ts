import type { RootStatus } from '../../kube/resources.ts';
import { behindSection } from '../pods-behind.ts';
import { lines, section, when } from '../text.ts';
import type { Rotation } from './rotate.ts';
import { nextRoot } from './rotate.ts';

const MAX_ROWS = 50;

export function printRotation(rotation: Rotation, now: number): string {
  const { ca, result, roots } = rotation;
  const headlines: Record<Rotation['result'], string> = {
    Started: `Started a rotation of ${ca}. The new root is published, and signs later.`,
    Forced: `The rotation of ${ca} waits for no pod. An app that has not loaded the new root fails from the switch on.`,
    Distrusted: `Dropped from ${ca}. What a dropped root has signed is no longer trusted, and is being replaced.`,
    AlreadyUnderWay: `A rotation of ${ca} is under way already. Nothing was changed.`,
    DryRun: `This would change ${ca}. Nothing was changed (dry run).`,
  };
  const rows = roots.map(({ id, role = '-', signsFrom, notAfter }) => [
    id,
    role,
    signsFrom ? when(signsFrom, now) : '-',
    when(notAfter, now),
  ]);
  return lines([
    headlines[result],
    ...describeWait(rotation, now),
    ...section('Roots', rows, ['ID', 'ROLE', 'SIGNS FROM, AT THE LATEST', 'EXPIRES']),
    ...describePods(rotation),
  ]);
}

function describeWait(rotation: Rotation, now: number): string[] {
  const { earliestSwitchAt } = rotation;
  if (!earliestSwitchAt) return [];
  const from = `It signs from ${when(earliestSwitchAt, now)}`;
  if (nextRoot(rotation)?.signsFrom === earliestSwitchAt) return [`${from}.`];
  return [`${from}, once every pod is known to trust it. --force stops the wait for pods.`];
}

/** Just after a root is published every pod is behind, so the forecast says more than the class's status. */
function describePods({ holdups, behind, podsBehind, earliestSwitchAt, roots, result }: Rotation): string[] {
  if (holdups === null)
    return ['', 'Which pods hold it up is not known, since you may not list pods in all namespaces.'];
  if (!holdups) {
    if (result === 'Distrusted') return [];
    return behindSection('Pods that are not known to trust the new root', {
      behind,
      podsBehind,
      earliestSwitchAt,
      roots: roots as RootStatus[],
    });
  }
  if (holdups.length === 0)
    return ['', 'No running pod is expected to hold it up. "podtls status" names any that does.'];
  const ends = { restarted: 'it is restarted', evicted: 'podtls has evicted it' };
  const rows = holdups
    .slice(0, MAX_ROWS)
    .map(({ namespace, name, credential, until }) => [namespace, name, credential, ends[until]]);
  const title =
    result === 'Forced'
      ? 'Pods that will not trust the new root'
      : 'Pods that hold it up, since they do not reload their roots';
  return [
    ...section(title, rows, ['NAMESPACE', 'NAME', 'CREDENTIAL', 'UNTIL']),
    ...(holdups.length > MAX_ROWS ? [`  and ${holdups.length - MAX_ROWS} more, which -o json lists`] : []),
  ];
}
