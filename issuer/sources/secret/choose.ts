/** Finds the one Secret whose labels fit a pod's name entries. */

import type { V1Secret } from '@kubernetes/client-node';
import { CLASS_LABEL } from '../../../shared/contract/names.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import type { LabelScope, SecretSelector } from '../../names/secret-labels.ts';
import { labelOf } from '../../names/secret-labels.ts';

export function chooseSecret(
  secrets: V1Secret[],
  namespace: string,
  { className, required, limits }: SecretSelector,
): V1Secret {
  const matches = secrets.filter(({ metadata }) => {
    const labels = metadata?.labels ?? {};
    const fits = ([scope, values]: [LabelScope, string[]]): boolean => {
      const value = labels[labelOf(scope)];
      return value === undefined ? !required.has(scope) : values.includes(value);
    };
    return labels[CLASS_LABEL] === className && [...limits].every(fits);
  });

  const selector = [
    `${CLASS_LABEL}=${className}`,
    ...[...required].map(
      ([scope, values]) => `${labelOf(scope)}=${values.join('|') || '(no Service selects the pod)'}`,
    ),
  ].join(', ');
  const [only, ...more] = matches;
  if (!only)
    throw new Refusal('WaitingForSecret', `no Secret in namespace ${namespace} has the labels ${selector}: create one`);
  if (more.length === 0) return only;
  const names = matches
    .map(({ metadata }) => metadata?.name)
    .sort()
    .slice(0, 5);
  throw new Refusal(
    'SecretAmbiguous',
    `several Secrets in namespace ${namespace} have the labels ${selector} (${names.join(', ')}): keep them on one`,
  );
}
