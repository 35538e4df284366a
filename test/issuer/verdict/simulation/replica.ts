/** An issuer replica: the real caches, HealthController, Evictor, PodsBehind and managed CA, without the HTTP server. */
import { setMaxListeners } from 'node:events';
import { noteReport } from '../../../../issuer/api/pod-facts.ts';
import { ManagedCa } from '../../../../issuer/ca/managed/managed-ca.ts';
import { OwnObjects } from '../../../../issuer/cache/own-objects.ts';
import { Topics } from '../../../../issuer/cache/topics.ts';
import { Workloads } from '../../../../issuer/cache/workloads.ts';
import { PodsBehind } from '../../../../issuer/controllers/class/pods-behind.ts';
import { Evictor } from '../../../../issuer/controllers/pods/evictor.ts';
import { HealthController } from '../../../../issuer/controllers/pods/health.ts';
import { EventRecorder } from '../../../../issuer/events/recorder.ts';
import { parsePolicy } from '../../../../issuer/policy/policy.ts';
import { ReplicaProblems } from '../../../../issuer/runtime/replica-problems.ts';
import { LOCAL_SETTINGS } from '../../../../rig/local-podtls.ts';
import { bundlePem, rootId } from '../../../../shared/x509/certificate.ts';
import { chance } from './chance.ts';
import { Connection } from './connection.ts';
import { CLASS, LIFETIME_MS } from './sidecar.ts';

const POLICY = parsePolicy(CLASS, { namespaceSelector: {}, source: {} });
const ignore = () => {};

/** On the test's fake timers. */
const clock = {
  now: () => Date.now(),
  sleep: (ms, signal) =>
    new Promise<void>((resolve) => {
      const end = () => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', end);
        resolve();
      };
      const timer = setTimeout(end, ms);
      signal?.addEventListener('abort', end);
      if (signal?.aborted) end();
    }),
};

export class Replica {
  /** Since when it has run with a current cache of pods, and with writes that succeed. */
  soundSince = Date.now();
  /** The class's bundle and the IDs of its roots, once this replica has read the CA. */
  trust;
  #stop = new AbortController();
  #isRunning = false;

  constructor(world) {
    const { signal } = this.#stop;
    setMaxListeners(0, signal);
    this.world = world;
    this.connection = new Connection(world, clock, signal);
    const runtime = {
      ...{ cluster: this.connection.cluster, settings: LOCAL_SETTINGS, clock, signal },
      log: { info: ignore, warn: (fields) => fields.stack && world.crashes.push(fields.stack) },
      replicaProblems: new ReplicaProblems(clock),
    };
    this.workloads = new Workloads(runtime, new Topics(clock), {
      trustInputChanged: ignore,
      namespaceChanged: ignore,
      podChanged: (key, now, before) => {
        this.behind.podChanged(key, now);
        this.health.podChanged(now, before);
      },
    });
    this.own = new OwnObjects(runtime, ignore, ignore);
    this.context = {
      ...runtime,
      ...{ own: this.own, workloads: this.workloads, events: new EventRecorder(runtime), className: CLASS },
      isPublished: () => true,
      whyNotServed: ignore,
      rootsChanged: (name) => this.health.classChanged(name),
      rootsOf: () => this.behind.roots,
    };
    this.ca = new ManagedCa(this.context, 'ca', CLASS);
    this.behind = new PodsBehind(this.context, ignore);
    this.health = new HealthController(this.context);
    this.evictor = new Evictor({ ...this.context, health: this.health });
    this.informers = [...this.workloads.informers, ...this.own.informers, this.evictor.guards.webhook];
    for (const informer of this.informers) informer.start();
  }

  get isServing() {
    return this.trust && !this.#stop.signal.aborted && !this.own.essential.some(({ isStale }) => isStale);
  }

  async tick() {
    const { silentUntil, writesFailUntil } = this.connection;
    this.soundSince = Math.max(this.soundSince, silentUntil.pods ?? 0, writesFailUntil);
    this.connection.deliver();
    if (!this.#isRunning) {
      if (!this.own.informers.every(({ synced }) => synced)) return;
      this.#isRunning = true;
      for (const { loop } of [this.health, this.evictor]) void loop.run(this.context);
    }
    if (!this.trust || chance(0.1)) await this.#reconcileCa();
  }

  /** A sidecar's poll. Returns what the offer would say, or undefined if this replica does not know the pod. */
  poll({ namespace, name, uid }, call) {
    const pod = this.workloads.pods.get(name, namespace);
    if (pod?.uid !== uid) return undefined;
    // The replica never notices that a sidecar has hung up, which is the harder case.
    if (call) noteReport({ clock, health: this.health }, pod, call, new AbortController().signal);
    return { ...this.trust, restarts: pod.credentials[0].restarts, tryPorts: pod.record?.credentials[0].tryPorts };
  }

  stop() {
    this.#stop.abort();
  }

  async #reconcileCa() {
    const { roots, status } = await this.ca.reconcile({
      lifetimeSeconds: 365 * 86_400,
      maxLeafSeconds: LIFETIME_MS / 1000,
      annotations: this.world.classAnnotations,
      isTrustedByAll: (root) => this.behind.isTrustedByAll(root),
    });
    if (!roots) return;
    if (roots.length !== this.trust?.roots.length) this.trust = { bundle: bundlePem(roots), roots: roots.map(rootId) };
    this.behind.setTrust(POLICY, { roots, bundle: this.trust.bundle }, status);
  }
}
