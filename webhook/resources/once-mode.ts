/** The resources of the plain init container that `podtls.io/mode: once` asks for. */
import type { V1ResourceRequirements } from '@kubernetes/client-node';
import type { PodOptions } from '../../shared/annotations/options.ts';
import { milliUnits } from '../../shared/values/quantity.ts';
import type { ResourceDefaults } from '../settings.ts';
import { amountIn, containersTotal, type PodResources, quantityOf } from './amounts.ts';
import { LEAST_LIMITS } from './fit-to-limits.ts';

/**
 * A pod requests the larger of an init container's amount and the later containers' sum, so a request up to that sum
 * adds nothing to the pod's. `later` holds the containers that start after ours.
 */
export function withinTotal(
  usual: V1ResourceRequirements,
  later: PodResources,
  options: PodOptions,
  defaults: ResourceDefaults,
): V1ResourceRequirements {
  const { requests, limits } = structuredClone(usual);
  for (const resource of ['cpu', 'memory'] as const) {
    const request = amountIn(requests, resource);
    if (!requests || !request || options[`${resource}-request`]) continue;
    const free = containersTotal(later, 'requests', resource) ?? 0;
    if (!limits || amountIn(limits, resource) !== request) {
      requests[resource] = quantityOf(resource, Math.min(request, free));
    } else if (!options[`${resource}-limit`]) {
      // Equal amounts keep the pod Guaranteed. More CPU than a sidecar gets starts the app sooner.
      const wanted = Math.max(request, milliUnits(defaults.limits[resource]));
      const least = Math.min(request, milliUnits(LEAST_LIMITS[resource] ?? 0));
      requests[resource] = limits[resource] = quantityOf(resource, Math.max(Math.min(wanted, free), least));
    }
  }
  return { ...(requests && { requests }), ...(limits && { limits }) };
}
