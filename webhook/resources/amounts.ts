/** Requests and limits as numbers, added up as Kubernetes adds them. Amounts are in thousandths. */
import type { V1Container, V1PodSpec, V1ResourceRequirements } from '@kubernetes/client-node';
import { milliUnits } from '../../shared/values/quantity.ts';

export const BOUNDS = ['requests', 'limits'] as const;
export type Bound = (typeof BOUNDS)[number];

/** The containers of a pod, and its pod-level resources. */
export type PodResources = Pick<V1PodSpec, 'initContainers' | 'containers' | 'resources'>;

const MEBI = 2 ** 20 * 1000;

export function amountIn(list: Record<string, string> | undefined, resource: string): number | undefined {
  const quantity = list?.[resource];
  return quantity === undefined ? undefined : milliUnits(quantity);
}

/** The API server gives a container without a request its limit. */
export function amountOf(from: V1ResourceRequirements | undefined, bound: Bound, resource: string): number | undefined {
  return amountIn(from?.[bound], resource) ?? amountIn(from?.limits, resource);
}

/** The most that the containers need at one time, or undefined if none states an amount. */
export function containersTotal(pod: PodResources, bound: Bound, resource: string): number | undefined {
  const inits = pod.initContainers ?? [];
  const of = ({ resources }: V1Container): number | undefined => amountOf(resources, bound, resource);
  if ([...inits, ...pod.containers].every((each) => of(each) === undefined)) return undefined;
  let running = 0;
  let peak = 0;
  for (const each of inits) {
    peak = Math.max(peak, running + (of(each) ?? 0));
    if (each.restartPolicy === 'Always') running += of(each) ?? 0;
  }
  return Math.max(
    peak,
    pod.containers.reduce((sum, each) => sum + (of(each) ?? 0), running),
  );
}

/** What a LimitRange of the type Pod, or a quota, counts. */
export function podTotal(pod: PodResources, bound: Bound, resource: string): number | undefined {
  return amountIn(pod.resources?.[bound], resource) ?? containersTotal(pod, bound, resource);
}

export function quantityOf(resource: string, amount: number): string {
  if (resource !== 'cpu' && amount > 0 && amount % MEBI === 0) return `${amount / MEBI}Mi`;
  return amount % 1000 === 0 ? `${amount / 1000}` : `${amount}m`;
}
