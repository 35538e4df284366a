/**
 * The API server's checks of resources, made beforehand. Where the sidecar is what breaks one, we refuse the pod
 * with the fix. A pod that breaks it by itself is left to the API server.
 */
import type { V1Container, V1LimitRangeItem, V1PodSpec, V1ResourceQuota } from '@kubernetes/client-node';
import { SIDECAR_NAME } from '../../shared/contract/names.ts';
import type { ClusterFacts } from '../settings.ts';
import { amountIn, amountOf, BOUNDS, type Bound, containersTotal, podTotal, quantityOf } from './amounts.ts';
import { statesAny } from './sidecar-resources.ts';

/** `plain` and `injected` are the pod without and with `sidecar`. */
export interface Change {
  plain: V1PodSpec;
  injected: V1PodSpec;
  sidecar: V1Container;
}

/** Which request or limit does not fit, and the rule that it breaks, in words. */
type Problem = [bound: Bound, resource: string, rule: string];

export function findResourceProblem(
  change: Change,
  { limitRanges = [], quotas = [] }: ClusterFacts,
): string | undefined {
  const checks: [what: string, problem: Problem | undefined][] = [
    ["the pod's spec.resources", addedBy(change, podLevelProblem)],
    ...limitRanges.flatMap(({ metadata, spec }) =>
      (spec?.limits ?? []).map((item): [string, Problem | undefined] => [
        `the LimitRange ${metadata?.name}`,
        limitRangeProblem(item, change),
      ]),
    ),
    ...quotas.map((quota): [string, Problem | undefined] => [
      `the ResourceQuota ${quota.metadata?.name}`,
      addedBy(change, (pod) => quotaProblem(quota, pod)),
    ]),
  ];
  const [what, problem] = checks.find(([, found]) => found) ?? [];
  if (!problem) return undefined;
  const [bound, resource, rule] = problem;
  const noun = bound.slice(0, -1);
  const amount = quantityOf(resource, amountOf(change.sidecar.resources, bound, resource) ?? 0);
  const isSidecar = change.sidecar.name === SIDECAR_NAME;
  const whose = isSidecar
    ? 'the podtls sidecar'
    : `the container ${change.sidecar.name}, which runs the reload command,`;
  const annotation = isSidecar && ['cpu', 'memory'].includes(resource) ? `set podtls.io/${resource}-${noun}, ` : '';
  return (
    `${whose} has a ${resource} ${noun} of ${amount}, which does not fit ${what} (${rule}): ` +
    `${annotation}change ${what}, or make room in the other containers' resources`
  );
}

/** The problem that `check` finds in the injected pod, unless the pod has one without the sidecar too. */
function addedBy({ plain, injected }: Change, check: (pod: V1PodSpec) => Problem | undefined): Problem | undefined {
  const problem = check(injected);
  return problem && !check(plain) ? problem : undefined;
}

function podLevelProblem(pod: V1PodSpec): Problem | undefined {
  if (!pod.resources) return undefined;
  for (const resource of ['cpu', 'memory']) {
    const budget = amountOf(pod.resources, 'requests', resource) ?? Infinity;
    if ((containersTotal(pod, 'requests', resource) ?? 0) > budget) {
      return ['requests', resource, `the containers may request ${quantityOf(resource, budget)} in all`];
    }
  }
  return undefined;
}

function limitRangeProblem(item: V1LimitRangeItem, change: Change): Problem | undefined {
  if (item.type === 'Container')
    return itemProblem(item, (bound, name) => amountOf(change.sidecar.resources, bound, name));
  if (item.type !== 'Pod') return undefined;
  return addedBy(change, (pod) => itemProblem(item, (bound, name) => podTotal(pod, bound, name)));
}

function itemProblem(
  { type, min, max, maxLimitRequestRatio: ratios }: V1LimitRangeItem,
  amount: (bound: Bound, resource: string) => number | undefined,
): Problem | undefined {
  const each = `for each ${type.toLowerCase()}`;
  for (const resource of Object.keys({ ...min, ...max, ...ratios })) {
    for (const bound of BOUNDS) {
      const value = amount(bound, resource);
      if (value === undefined) continue;
      if (value < (amountIn(min, resource) ?? 0)) return [bound, resource, `at least ${min?.[resource]} ${each}`];
      if (value > (amountIn(max, resource) ?? Infinity)) return [bound, resource, `at most ${max?.[resource]} ${each}`];
    }
    const ratio = amountIn(ratios, resource);
    const [request, limit] = BOUNDS.map((bound) => amount(bound, resource));
    if (ratio !== undefined && (!request || !limit || (limit / request) * 1000 > ratio)) {
      return ['requests', resource, `a limit of at most ${ratios?.[resource]} times the request ${each}`];
    }
  }
  return undefined;
}

function quotaProblem(quota: V1ResourceQuota, pod: V1PodSpec): Problem | undefined {
  if (!covers(quota, pod)) return undefined;
  const { hard = {}, used } = quota.status ?? {};
  for (const key of Object.keys(hard)) {
    const [, prefix, resource = ''] = /^(requests\.|limits\.)?(.*)$/.exec(key) ?? [];
    const bound = prefix === 'limits.' ? 'limits' : 'requests';
    const needed = podTotal(pod, bound, resource);
    const left = Math.max(0, (amountIn(hard, key) ?? 0) - (amountIn(used, key) ?? 0));
    if (needed === undefined || needed <= left) continue;
    const rule = `${quantityOf(resource, left)} of ${key} is left, and the pod needs ${quantityOf(resource, needed)}`;
    return [bound, resource, rule];
  }
  return undefined;
}

/** A quota with a scope that we do not know is left to the API server. */
function covers({ spec }: V1ResourceQuota, pod: V1PodSpec): boolean {
  const all = [pod, ...(pod.initContainers ?? []), ...pod.containers];
  const bestEffort = !all.some(({ resources }) => resources && statesAny(resources));
  const terminating = pod.activeDeadlineSeconds !== undefined;
  const holds: Record<string, boolean> = {
    Terminating: terminating,
    NotTerminating: !terminating,
    BestEffort: bestEffort,
    NotBestEffort: !bestEffort,
    PriorityClass: Boolean(pod.priorityClassName),
  };
  const expressions = spec?.scopeSelector?.matchExpressions ?? [];
  return (
    (spec?.scopes ?? []).every((scope) => holds[scope]) &&
    expressions.every(({ scopeName, operator, values = [] }) => {
      if (operator === 'Exists') return holds[scopeName];
      if (scopeName !== 'PriorityClass') return false;
      if (operator === 'DoesNotExist') return !holds[scopeName];
      return values.includes(pod.priorityClassName ?? '') === (operator === 'In');
    })
  );
}
