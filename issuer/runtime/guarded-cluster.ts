import type { Cluster, KubeObject, Ref } from '../../kube/cluster.ts';
import { EVENTS } from '../../kube/resources.ts';
import type { CheckedClock } from './checked-clock.ts';

/** Every other method counts as a write, also one that is added later. */
const READS: ReadonlySet<unknown> = new Set<keyof Cluster>(['get', 'watch', 'time', 'tokenIssuer', 'reviewToken']);

/** A cluster that refuses writes unless the clock is right. Events in podtls's namespace pass, so that the replica can say why. */
export function guardWrites(cluster: Cluster, clock: CheckedClock, ownNamespace: string): Cluster {
  const isOwnEvent = ([resource, object]: unknown[]): boolean =>
    resource === EVENTS && ((object as KubeObject).metadata ?? (object as Ref)).namespace === ownNamespace;
  return new Proxy(cluster, {
    get(_cluster, name) {
      const method = Reflect.get(cluster, name).bind(cluster);
      if (READS.has(name)) return method;
      return async (...args: unknown[]) => {
        if (!isOwnEvent(args)) clock.check();
        return method(...args);
      };
    },
  });
}
