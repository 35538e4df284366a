/** Moves the sidecar's requests and limits to the nearest ones that LimitRanges and pod-level resources allow. */
import type { V1LimitRange, V1LimitRangeItem, V1ResourceRequirements } from '@kubernetes/client-node';
import type { PodOptions } from '../../shared/annotations/options.ts';
import { milliUnits } from '../../shared/values/quantity.ts';
import type { ResourceDefaults } from '../settings.ts';
import { amountIn, amountOf, containersTotal, type PodResources, quantityOf } from './amounts.ts';

export interface Fitting {
  /** The pod without the sidecar. */
  pod: PodResources;
  options: PodOptions;
  defaults: ResourceDefaults;
  limitRanges: V1LimitRange[];
}

interface Range {
  /** Whether a LimitRange would fill in an amount that the sidecar leaves out, or insist on one. */
  needsRequest: boolean;
  needsLimit: boolean;
  minRequest: number;
  maxRequest: number;
  minLimit: number;
  maxLimit: number;
  ratio: number;
}

/** With lower limits the sidecar would be killed, or its probe time out. Only an annotation goes below them. */
export const LEAST_LIMITS: Record<string, string> = { cpu: '20m', memory: '48Mi' };
/** The sidecar writes to no disk, but its logs count. It needs no other resource. */
const OTHER_LIMITS: Record<string, string> = { 'ephemeral-storage': '64Mi' };

export function itemsOf(limitRanges: V1LimitRange[], type: 'Container' | 'Pod'): V1LimitRangeItem[] {
  return limitRanges.flatMap(({ spec }) => spec?.limits ?? []).filter((item) => item.type === type);
}

/** The client library's types call this field `_default`. */
export function defaultLimitsOf(item: V1LimitRangeItem): Record<string, string> | undefined {
  return (item as { default?: Record<string, string> }).default;
}

/** Amounts from annotations stay as they are. If nothing fits, it gives the closest, which `findResourceProblem` refuses. */
export function fitResources(usual: V1ResourceRequirements, fitting: Fitting): V1ResourceRequirements {
  if (fitting.limitRanges.length === 0 && !fitting.pod.resources) return usual;
  const named = itemsOf(fitting.limitRanges, 'Container').flatMap((item) =>
    Object.keys({ ...item.defaultRequest, ...item.maxLimitRequestRatio }),
  );
  const result: V1ResourceRequirements = {};
  for (const resource of new Set(['cpu', 'memory', ...named])) {
    const { request, limit } = fitOne(resource, usual, fitting);
    if (request !== undefined) result.requests = { ...result.requests, [resource]: quantityOf(resource, request) };
    if (limit !== undefined) result.limits = { ...result.limits, [resource]: quantityOf(resource, limit) };
  }
  return result;
}

function fitOne(resource: string, usual: V1ResourceRequirements, fitting: Fitting) {
  const range = rangeOf(resource, fitting);
  const [askedRequest, askedLimit] = ['request', 'limit'].map((bound) =>
    amountIn(fitting.options as Record<string, string>, `${resource}-${bound}`),
  );
  const usualRequest = amountIn(usual.requests, resource);
  let limit = amountIn(usual.limits, resource);
  // Equal amounts keep a pod Guaranteed, and other resources than these three cannot be overcommitted.
  const isEqual =
    (limit !== undefined && limit === usualRequest) || !(resource in { ...LEAST_LIMITS, ...OTHER_LIMITS });
  if (range.needsLimit) limit ??= amountIn({ ...fitting.defaults.limits, ...OTHER_LIMITS }, resource) ?? 0;

  const ratio = isEqual ? 1 : range.ratio;
  if (limit !== undefined && askedLimit === undefined) {
    const mostRequest = askedRequest ?? range.maxRequest;
    const most = Math.min(range.maxLimit, ratio === Infinity ? Infinity : Math.floor(mostRequest * ratio));
    const least = Math.min(limit, milliUnits(LEAST_LIMITS[resource] ?? 0));
    limit = Math.max(Math.min(limit, most), least, range.minLimit, askedRequest ?? 0);
  }
  if (askedRequest !== undefined) return { request: askedRequest, limit };
  // The API server would set a missing request to the limit.
  const needsRequest = range.needsRequest || (limit !== undefined && limit > range.maxRequest);
  if (usualRequest === undefined && !needsRequest) return { limit };
  const least = Math.max(range.minRequest, roundUp(resource, (limit ?? 0) / ratio));
  return {
    request: Math.min(Math.max(Math.min(usualRequest ?? 0, range.maxRequest), least), limit ?? Infinity),
    limit,
  };
}

function rangeOf(resource: string, { pod, limitRanges }: Fitting): Range {
  const [perContainer, perPod] = [itemsOf(limitRanges, 'Container'), itemsOf(limitRanges, 'Pod')];
  const stated = (items: V1LimitRangeItem[], field: (item: V1LimitRangeItem) => Record<string, string> | undefined) =>
    items.flatMap((item) => amountIn(field(item), resource) ?? []);
  const podRequest = amountOf(pod.resources, 'requests', resource);
  const podLimit = amountIn(pod.resources?.limits, resource);
  const requested = containersTotal(pod, 'requests', resource) ?? 0;
  const limited = containersTotal(pod, 'limits', resource) ?? 0;
  // A pod-level limit takes the place of the containers' sum, so the sidecar adds nothing to it.
  const onSum = podLimit === undefined ? perPod : [];
  const min = Math.max(0, ...stated(perContainer, (item) => item.min));
  const podMax = Math.min(...stated(onSum, (item) => item.max));
  const ratio = Math.min(...stated([...perContainer, ...onSum], (item) => item.maxLimitRequestRatio)) / 1000;
  const needsLimit =
    stated(perContainer, (item) => ({ ...defaultLimitsOf(item), ...item.maxLimitRequestRatio })).length > 0;
  return {
    needsLimit,
    needsRequest: needsLimit || min > 0 || stated(perContainer, (item) => item.defaultRequest).length > 0,
    minRequest: min,
    maxRequest: Math.max(0, Math.min(podRequest ?? Infinity, podMax) - requested),
    minLimit: Math.max(min, Math.max(...stated(onSum, (item) => item.min)) - limited),
    maxLimit: Math.min(...stated(perContainer, (item) => item.max), podLimit ?? Infinity, podMax - limited),
    ratio,
  };
}

/** To a whole millicore or byte. */
function roundUp(resource: string, amount: number): number {
  const step = resource === 'cpu' ? 1 : 1000;
  return Math.ceil(amount / step) * step;
}
