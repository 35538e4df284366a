/** For tests that call the issuer as a hand-written sidecar would. */
import { POD_IPS } from './rig.ts';

export const ASK = {
  request: { credential: 'default', class: 'default', names: ['pod', 'services'] },
  podIPs: POD_IPS,
};
export const AUDIENCE = 'podtls.io/issuer';

/** An admitted pod with its IPs, and no sidecar. */
export async function podWithIPs(rig, name = 'web', manifest = {}) {
  const pod = await rig.createPod({ name, ...manifest });
  await pod.reportIPs(POD_IPS);
  return pod;
}

/** The sum of the issuer's samples that have these labels. */
export async function metric(rig, name, labels = {}) {
  const { values } = await rig.registry.getSingleMetric(name).get();
  return values
    .filter((sample) => Object.entries(labels).every(([key, value]) => sample.labels[key] === value))
    .reduce((sum, { value }) => sum + value, 0);
}

/** Keeps the arguments of each call of these methods of the cluster, from now on. */
export function recordCalls(cluster, ...methods) {
  const calls = [];
  for (const method of methods)
    cluster.intercept(method, (proceed, ...args) => {
      calls.push([method, ...args]);
      return proceed();
    });
  return calls;
}

/** Lets a test silence watches, by the plurals in the set that it returns. A watch that resumes has a new list. */
export function withSilentWatches(cluster) {
  const silent = new Set();
  cluster.intercept('watch', (proceed, resource, scope, handler, signal) => {
    let hasMissed = false;
    const relay = (method) => (argument) => {
      if (silent.has(resource.plural) || silent.has('*')) hasMissed = true;
      else if (!hasMissed) handler[method](argument);
      else {
        hasMissed = false;
        const objects = cluster.list(resource, scope);
        for (const object of objects) handler.put(object);
        handler.listed(
          new Set(objects.map(({ metadata }) => [metadata.namespace ?? [], metadata.name].flat().join('/'))),
        );
      }
    };
    const methods = ['put', 'remove', 'listed', 'alive', 'failed'];
    proceed(resource, scope, Object.fromEntries(methods.map((method) => [method, relay(method)])), signal);
  });
  return silent;
}
