/** The pods that a command is about: one by name, those of a workload, or those that a selector finds. */
import type { V1Pod } from '@kubernetes/client-node';
import { PODS } from '../../kube/resources.ts';
import { objectName } from '../../shared/annotations/values.ts';
import { InvalidValue, quote } from '../../shared/values/errors.ts';
import { EXIT, Failure } from '../outcome.ts';
import type { Client } from './client.ts';
import { findKind, isPodOf, titleOf, WORKLOAD_KINDS, type Workload } from './workloads.ts';

export type Group = { workload: Workload } | { selector: string };
export type Target = { pod: string } | Group;

export const POD_KIND = /^(po|pods?)$/i;

/** `NAME`, or `KIND/NAME` as `kubectl get -o name` prints it. */
export function parseTarget(text: string): Target {
  const [name = '', prefix] = text.split(/\/(?=[^/]*$)/).reverse();
  if (prefix === undefined || POD_KIND.test(prefix)) return { pod: objectName(name) };
  const kind = findKind(prefix);
  if (kind) return { workload: { kind, name: objectName(name) } };
  const kinds = WORKLOAD_KINDS.map(({ short }) => `${short}/`).join(', ');
  throw new InvalidValue(
    `expected a pod's name, or a name after one of pod/, ${kinds}. For the pods of a ${quote(prefix)}, use -l`,
  );
}

/** An empty selector, as from a variable that is not set, would find every pod. */
export function parseSelector(text: string): string {
  if (!text.trim()) throw new InvalidValue('expected a selector, such as app=web');
  return text;
}

/** The argument or the flag, whichever the user gave. */
export function chooseTarget(named: Target | undefined, selector: string | undefined): Target {
  if (named && !selector) return named;
  if (selector && !named) return { selector };
  throw new Failure(EXIT.usage, 'name one pod or workload, as in deploy/web, or else give a selector with -l');
}

/** It needs only the right to list pods. */
export function podsOf(client: Client, namespace: string, group: Group): Promise<V1Pod[]> {
  if ('selector' in group) return client.list(PODS, namespace, { labelSelector: group.selector });
  return client.list(PODS, namespace, {}, (pod) => isPodOf(group.workload, pod));
}

export function describeGroup(group: Group): string {
  return 'selector' in group ? `the selector ${quote(group.selector)}` : titleOf(group.workload);
}

export function noSuchPod(namespace: string, name: string): Failure {
  return new Failure(
    EXIT.cluster,
    `there is no pod ${namespace}/${name}: check the name and -n. For a workload, write deploy/NAME or sts/NAME`,
  );
}
