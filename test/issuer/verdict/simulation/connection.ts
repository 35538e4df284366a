/** One replica's way to the cluster: its watches lag, and its calls are slow, fail, or lose their answers. */
import { ApiError } from '../../../../kube/cluster.ts';
import { SECRETS } from '../../../../kube/resources.ts';
import { chance, seconds } from './chance.ts';

/** The longest time that a call takes to reach the API server. Its answer may take much longer. */
export const MAX_CALL_MS = 2000;

export class Connection {
  /** Until when each kind's watch is silent, by its plural. */
  silentUntil = {};
  writesFailUntil = 0;
  #watches = [];

  constructor(world, clock, signal) {
    const call =
      (method) =>
      async (...args) => {
        // The CA's step is awaited within one tick.
        const isSlow = world.hasFaults && args[0] !== SECRETS && chance(0.3);
        if (isSlow) await clock.sleep(seconds(1, MAX_CALL_MS / 1000));
        signal.throwIfAborted();
        const fails = method !== 'get' && Date.now() < this.writesFailUntil;
        if (fails && chance(0.5)) throw new ApiError(500, 'the call has failed');
        const answer = await world.cluster[method](...args);
        if (fails) throw new ApiError(504, 'the answer was lost');
        if (isSlow && method !== 'patchStatus' && chance(0.1)) await clock.sleep(seconds(1, 30));
        return answer;
      };
    const methods = ['get', 'create', 'replace', 'delete', 'patchStatus', 'evict'];
    this.cluster = {
      ...Object.fromEntries(methods.map((method) => [method, call(method)])),
      watch: (resource, scope, handler) => {
        const queue = [];
        const queued = (method) => (argument) => queue.push(() => handler[method](argument));
        const queuing = { put: queued('put'), remove: queued('remove'), listed: queued('listed'), alive() {} };
        world.cluster.watch(resource, scope, queuing, signal);
        this.#watches.push({ plural: resource.plural, handler, queue });
      },
    };
  }

  deliver() {
    for (const { plural, handler, queue } of this.#watches) {
      if (Date.now() < this.silentUntil[plural]) continue;
      for (const event of queue.splice(0)) event();
      handler.alive();
    }
  }
}
