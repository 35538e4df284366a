/** The sidecar's requests and limits, chosen so that the pod keeps its QoS class and still fits its quota. */
import type { V1Container, V1PodSpec, V1ResourceRequirements } from '@kubernetes/client-node';
import type { PodOptions } from '../../shared/annotations/options.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { milliUnits } from '../../shared/values/quantity.ts';
import type { ResourceDefaults } from '../settings.ts';
import type { Bound } from './amounts.ts';

const RESOURCES = ['cpu', 'memory'] as const;
type Resource = (typeof RESOURCES)[number];

interface Bounds {
  request?: string;
  limit?: string;
}

export function chooseResources(
  spec: V1PodSpec,
  containers: V1Container[],
  options: PodOptions,
  defaults: ResourceDefaults,
): V1ResourceRequirements {
  const all = containers.map(({ resources }) => resources ?? {});
  // Pod-level resources are a budget that the sidecar shares, and any amount would end a pod's BestEffort class.
  const unbounded = (spec.resources && statesAny(spec.resources)) || !all.some(statesAny);
  const guaranteed = !unbounded && all.every(isGuaranteed);

  const result: V1ResourceRequirements = {};
  for (const resource of RESOURCES) {
    const asked = askedBounds(resource, options);
    const usual = unbounded ? zeroBounds(resource, spec, all) : usualBounds(resource, all, defaults);
    const { request, limit } = reconcile(resource, asked, guaranteed ? equalBounds(resource, asked, defaults) : usual);
    if (request) setAmount(result, 'requests', resource, request);
    if (limit) setAmount(result, 'limits', resource, limit);
  }
  return result;
}

function setAmount(of: V1ResourceRequirements, bound: Bound, resource: Resource, amount: string): void {
  of[bound] ??= {};
  of[bound][resource] = amount;
}

function askedBounds(resource: Resource, options: PodOptions): Bounds {
  return resource === 'cpu'
    ? { request: options['cpu-request'], limit: options['cpu-limit'] }
    : { request: options['memory-request'], limit: options['memory-limit'] };
}

/** A quota may demand that every container states an amount, and a BestEffort pod does so with zeros. */
function zeroBounds(resource: Resource, spec: V1PodSpec, all: V1ResourceRequirements[]): Bounds {
  const zero = (bound: 'requests' | 'limits'): string | undefined =>
    !spec.resources && all.every((each) => each[bound]?.[resource] !== undefined) ? '0' : undefined;
  return { request: zero('requests'), limit: zero('limits') };
}

/** A CPU limit slows the pod's start, so it is set only where every container has one, as a quota may demand. */
function usualBounds(resource: Resource, all: V1ResourceRequirements[], defaults: ResourceDefaults): Bounds {
  const limited = resource === 'memory' || all.every(({ limits }) => limits?.cpu !== undefined);
  return { request: defaults.requests[resource], limit: limited ? defaults.limits[resource] : undefined };
}

function equalBounds(resource: Resource, asked: Bounds, defaults: ResourceDefaults): Bounds {
  const amount = asked.limit ?? asked.request ?? (resource === 'cpu' ? defaults.guaranteedCpu : defaults.limits.memory);
  return { request: amount, limit: amount };
}

/** An annotation wins over a default that contradicts it. */
function reconcile(resource: Resource, asked: Bounds, usual: Bounds): Bounds {
  const request = asked.request ?? usual.request;
  const limit = asked.limit ?? usual.limit;
  if (!request || !limit || request === limit || milliUnits(request) <= milliUnits(limit)) return { request, limit };
  if (asked.request && asked.limit) {
    throw new InvalidValue(
      `annotation podtls.io/${resource}-request (${request}) is more than podtls.io/${resource}-limit (${limit})`,
    );
  }
  const amount = asked.limit ?? request;
  return { request: amount, limit: amount };
}

export function statesAny({ requests, limits }: V1ResourceRequirements): boolean {
  return RESOURCES.some((name) => isPositive(requests?.[name]) || isPositive(limits?.[name]));
}

function isGuaranteed({ requests, limits }: V1ResourceRequirements): boolean {
  return RESOURCES.every((name) => {
    const [limit, request = limit] = [limits?.[name], requests?.[name]];
    return isPositive(limit) && (request === limit || milliUnits(request ?? 0) === milliUnits(limit ?? 0));
  });
}

function isPositive(amount: string | undefined): boolean {
  return amount !== undefined && milliUnits(amount) > 0;
}
