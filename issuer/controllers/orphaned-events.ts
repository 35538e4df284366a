/** Removes the `IssuerFault` Events of replicas that have ended. A replica that is killed cannot remove its own. */

import { type Ref, refOf } from '../../kube/cluster.ts';
import { Informer } from '../../kube/informer.ts';
import { EVENTS, PODS } from '../../kube/resources.ts';
import { trimPod } from '../cache/objects.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { ReconcileLoop } from './reconcile-loop.ts';

const EVERY_MS = 5000;

/** `instance` is this process as its Events name it: the pod's name, a slash, and an ID that a restart changes. */
export function removeOrphanedEvents(runtime: Runtime, instance: string): Promise<void> {
  const { cluster, clock, settings } = runtime;
  const others = new Informer(runtime, {
    resource: EVENTS,
    scope: { namespace: settings.namespace },
    trim: (event): { ref: Ref; podName: string } | undefined => {
      const [podName] = event.reportingInstance?.split('/') ?? [];
      const isAnothers = event.reason === 'IssuerFault' && event.reportingInstance !== instance;
      return isAnothers && podName ? { ref: refOf(event), podName } : undefined;
    },
    changed() {},
  }).start();

  async function hasEnded(podName: string): Promise<boolean> {
    // Another process in this pod is the one that ran before a restart.
    if (podName === settings.podName) return true;
    const stored = await cluster.get(PODS, { namespace: settings.namespace, name: podName });
    const pod = stored && trimPod(stored);
    return !pod || pod.finished || pod.terminating;
  }

  return new ReconcileLoop('orphaned Events', async () => {
    const events = others.values().filter((each) => each !== undefined);
    for (const podName of new Set(events.map((each) => each.podName))) {
      if (!(await hasEnded(podName))) continue;
      for (const { ref } of events.filter((each) => each.podName === podName)) await cluster.delete(EVENTS, ref);
    }
    return clock.now() + EVERY_MS;
  }).run(runtime);
}
