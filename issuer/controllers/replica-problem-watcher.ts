/** Looks for problems in the caches, and has every problem of this replica shown in an Event. */

import { MAX_CACHE_AGE_SECONDS } from '../../kube/informer.ts';
import type { EventRecorder } from '../events/recorder.ts';
import { ReplicaProblemReporter } from '../events/replica-problem-reporter.ts';
import { isOptedIn } from '../policy/opt-in.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { ControllerManager } from './manager.ts';
import { removeOrphanedEvents } from './orphaned-events.ts';
import { ReconcileLoop } from './reconcile-loop.ts';

const EVERY_MS = 2000;

export function watchForProblems(runtime: Runtime, manager: ControllerManager, events: EventRecorder): Promise<void> {
  const reporter = new ReplicaProblemReporter(runtime, events);
  if (runtime.settings.podName) void removeOrphanedEvents(runtime, reporter.instance);
  return new ReconcileLoop('problems', async () => {
    raiseCacheProblems(runtime, manager);
    reporter.report();
    return runtime.clock.now() + EVERY_MS;
  }).run(runtime);
}

function raiseCacheProblems({ replicaProblems, settings }: Runtime, { informers, workloads }: ControllerManager): void {
  const isServed = (name: string): boolean => {
    const namespace = workloads.namespaces.get(name);
    return namespace !== undefined && isOptedIn(namespace, settings.namespace);
  };
  informers.forEach(({ plural, ageSeconds, failure = 'the watch has gone silent', overQuota }, index) => {
    const stale = `its view of ${plural} is over ${MAX_CACHE_AGE_SECONDS}s old, so check its access to the API server: ${failure}`;
    replicaProblems.set('CacheStale', `${plural} ${index}`, ageSeconds > MAX_CACHE_AGE_SECONDS ? stale : undefined);
    for (const namespace of [...overQuota].filter(isServed)) {
      const message = `the ${plural} of namespace ${namespace} take more memory than one namespace may, so some are left out: halve their number or size`;
      replicaProblems.set('NamespaceOverQuota', `${plural} ${namespace}`, message);
    }
  });
}
