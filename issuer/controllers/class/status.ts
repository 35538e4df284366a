import type { AccountsStatus, ClassCaStatus, RootStatus } from '../../../kube/resources.ts';
import { type CredentialClass, readyCondition } from '../../../kube/resources.ts';
import { timestamp } from '../../../shared/process/clock.ts';
import { unique } from '../../../shared/values/list.ts';
import type { Warning } from '../../sources/source.ts';

export interface Health {
  source?: string;
  ca?: ClassCaStatus;
  accounts?: AccountsStatus;
  problem?: { reason: string; message: string };
  warnings?: Warning[];
}

/** The status that `object` should have. A condition's time changes only with its status. */
export function statusFor(
  object: CredentialClass,
  { source, ca, accounts, problem, warnings = [] }: Health,
  now: number,
): CredentialClass['status'] {
  const ready = {
    type: 'Ready',
    status: problem ? 'False' : 'True',
    ...(problem ?? { reason: 'Ready', message: 'the class serves pods' }),
  };
  const others = unique(warnings.map(({ type }) => type)).map((type) => {
    const ofType = warnings.filter((each) => each.type === type);
    return {
      type,
      status: 'False',
      reason: ofType[0]?.reason,
      message: ofType.map(({ message }) => message).join('. Also, '),
    };
  });
  const conditions = [ready, ...others].map((condition) => {
    const before = object.status?.conditions?.find(({ type }) => type === condition.type);
    return {
      ...condition,
      observedGeneration: object.metadata?.generation,
      lastTransitionTime: (before?.status === condition.status && before.lastTransitionTime) || timestamp(now),
    };
  });
  // The roots stay while the CA cannot be read, since they are the only record that the class had one.
  const roots = ca?.roots ?? recordedRoots(object, source);
  // Through JSON, so that it compares equal to what the API server returns.
  return JSON.parse(JSON.stringify({ conditions, source, ca: roots ? { ...ca, roots } : ca, accounts }));
}

/** The roots of a managed CA that the status lists, unless the class has since taken another kind of source. */
export function recordedRoots({ status }: CredentialClass, source: string | undefined): RootStatus[] | undefined {
  return source === status?.source ? status?.ca?.roots : undefined;
}

/** Whether some replica has found the present spec ready. */
export function isReady({ metadata, status }: CredentialClass): boolean {
  const ready = readyCondition(status);
  return ready?.status === 'True' && ready.observedGeneration === metadata?.generation;
}
