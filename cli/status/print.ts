import type { AccountsStatus } from '../../kube/resources.ts';
import { behindSection } from '../pods-behind.ts';
import { lines, section, span, when } from '../text.ts';
import type { Status } from './report.ts';
import type { Finding } from './running-pods.ts';

const MAX_ROWS = 50;

export function printStatus(status: Status, now: number): string {
  const { components, classes, servedPods } = status;
  const tokens = status.tokenVerification;
  const time = (at: string | undefined): string => (at ? when(at, now) : '-');
  const verdict = status.missingRights.length > 0 ? 'shows no problem in what you may read' : 'is healthy';
  return lines([
    `podtls in the namespace ${status.namespace} ${status.healthy ? verdict : 'needs attention'}.`,
    ...(servedPods === undefined ? [] : [`Pods running with their credentials: ${servedPods}`]),
    ...(status.unknownPods > 0 ? [`Of those, pods whose health is not known: ${status.unknownPods}`] : []),
    ...(tokens?.method === 'review' ? [`Tokens are verified by TokenReview, since ${tokens.reason}.`] : []),
    ...section(
      'Problems',
      status.problems.map((problem) => [problem]),
    ),
    ...section(
      'Components',
      components.map(({ name, ready, wanted, image = '-' }) => [name, `${ready}/${wanted}`, image]),
      ['NAME', 'READY', 'IMAGE'],
    ),
    ...section(
      'Classes',
      classes.map(({ name, source = '-', ready, reason, ca }) => [
        name,
        source,
        ready ? 'yes' : `no (${reason})`,
        ca?.stage ?? '-',
        time(ca?.nextStageAt),
        time(ca?.notAfter),
      ]),
      ['NAME', 'SOURCE', 'READY', 'CA STAGE', 'NEXT STAGE', 'CA EXPIRES'],
    ),
    ...section(
      'Roots',
      [
        ...classes.flatMap(({ name, ca }) =>
          (ca?.roots ?? []).map(({ id, role, notAfter }) => [`class ${name}`, id, role, time(notAfter)]),
        ),
        ...status.servingRoots.map(({ id, notAfter }) => ['serving CA', id, '-', time(notAfter)]),
      ],
      ['OF', 'ID', 'ROLE', 'EXPIRES'],
    ),
    ...classes.flatMap(({ name, ca }) => behindSection(`Pods behind the newest root of class ${name}`, ca)),
    ...classes.flatMap(({ name, accounts }) => unusedAccounts(name, accounts, now)),
    ...findings('Waiting pods', status.waitingPods, now),
    ...findings('Running pods that are not healthy', status.unhealthyPods, now),
    ...findings('Annotated pods that have no sidecar', status.podsWithoutSidecar, now),
    ...findings('Workloads whose pods the webhook refused lately', status.refusedWorkloads, now),
    ...section(
      'Not checked, since you may not',
      status.missingRights.map((right) => [right]),
    ),
  ]);
}

function unusedAccounts(className: string, accounts: AccountsStatus | undefined, now: number): string[] {
  const rows = (accounts?.unused ?? []).map(({ name, principal = '-', lastUsedAt }) => [
    name,
    principal,
    when(lastUsedAt, now),
  ]);
  const more = (accounts?.unusedTotal ?? 0) - rows.length;
  return [
    ...section(`Accounts of class ${className} that no pod uses, and that you may delete`, rows, [
      'ACCOUNT',
      'PRINCIPAL',
      'LAST USED',
    ]),
    ...(more > 0 ? [`  and ${more} more`] : []),
  ];
}

function findings(title: string, all: Finding[], now: number): string[] {
  const rows = all
    .slice(0, MAX_ROWS)
    .map(({ namespace = '', name, since, reason, message }) => [
      namespace,
      name,
      span(now - Date.parse(since)),
      reason,
      message,
    ]);
  const rest = all.length > MAX_ROWS ? [`  and ${all.length - MAX_ROWS} more, which -o json lists`] : [];
  return [...section(title, rows, ['NAMESPACE', 'NAME', 'AGE', 'REASON', 'MESSAGE']), ...rest];
}
