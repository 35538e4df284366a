/** Starts the informers, then the controllers: of classes and their CAs, of podtls's own TLS, of published trust, and of pods. */

import type { AnyInformer } from '../../kube/informer.ts';
import type { ServingPair } from '../../shared/process/serving.ts';
import { OwnObjects } from '../cache/own-objects.ts';
import type { Topics } from '../cache/topics.ts';
import { topic } from '../cache/topics.ts';
import { Workloads } from '../cache/workloads.ts';
import type { EventRecorder } from '../events/recorder.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { SourceRegistry } from '../sources/registry.ts';
import { ClassController } from './class/controller.ts';
import { Evictor, type EvictorContext } from './pods/evictor.ts';
import { HealthController } from './pods/health.ts';
import { ReconcileLoop } from './reconcile-loop.ts';
import { ServingReconciler } from './serving-reconciler.ts';
import { TrustPublisher } from './trust-bundles/publisher.ts';

/** The start waits this long for the list of pods, and longer while usual pods keep arriving. */
const POD_LIST_MS = 1000;
const MS_PER_POD = 2;

export interface ManagerHooks extends Pick<EvictorContext, 'whyNotServed'> {
  pairChanged(pair: ServingPair): void;
}

export class ControllerManager {
  readonly workloads: Workloads;
  readonly classes: ClassController;
  readonly serving: ServingReconciler;
  readonly publisher: TrustPublisher;
  readonly sources: SourceRegistry;
  readonly health: HealthController;
  readonly #runtime: Runtime;
  readonly #own: OwnObjects;
  readonly #trustLoop: ReconcileLoop;
  readonly #servingLoop: ReconcileLoop;
  readonly #evictor: Evictor | undefined;
  #started = false;

  constructor(runtime: Runtime, topics: Topics, events: EventRecorder, { pairChanged, whyNotServed }: ManagerHooks) {
    this.#runtime = runtime;
    const wakeTrust = (): void => this.#trustLoop.wake();
    const trustChanged = (changed: string): void => {
      topics.publish(changed);
      wakeTrust();
    };
    this.workloads = new Workloads(runtime, topics, {
      trustInputChanged: (namespace) => this.publisher.inputChanged(namespace),
      podChanged: (key, now, before) => {
        const classes = [...(now?.credentials ?? []), ...(before?.credentials ?? [])].map((each) => each.class);
        for (const name of new Set(classes)) this.classes.podsOf(name)?.podChanged(key, now);
        this.health.podChanged(now, before);
      },
      namespaceChanged: () => this.classes.namespacesChanged(),
    });
    this.#own = new OwnObjects(
      runtime,
      () => this.#wakeCas(),
      (key) => this.publisher.objectChanged(key),
    );
    this.sources = new SourceRegistry({ ...runtime, topics, requeue: () => this.#wakeCas() });

    const publisher = new TrustPublisher(runtime, this.#own, this.workloads, {
      requeue: wakeTrust,
      changed: () => this.#wakeCas(),
    });
    this.publisher = publisher;
    const context = {
      ...runtime,
      own: this.#own,
      workloads: this.workloads,
      events,
      isPublished: publisher.isServingRootPublished.bind(publisher),
      rootsChanged: (name: string) => this.health.classChanged(name),
      publicationOf: publisher.publicationOf.bind(publisher),
    };
    this.classes = new ClassController(context, this.sources, (name) => trustChanged(topic('class', name)));
    this.serving = new ServingReconciler(context, {
      pairChanged,
      trustChanged: () => trustChanged(topic('issuer-trust')),
    });
    this.health = new HealthController({
      ...context,
      // With roots that are out of date, this replica would undo the others' verdicts.
      rootsOf: (name) =>
        this.#own.essential.some(({ isStale }) => isStale) ? undefined : this.classes.podsOf(name)?.roots,
    });
    this.#evictor = runtime.settings.eviction
      ? new Evictor({ ...context, health: this.health, whyNotServed })
      : undefined;
    this.#servingLoop = new ReconcileLoop('serving', () => this.serving.reconcile());
    this.#trustLoop = new ReconcileLoop('trust', () => publisher.publish(this.classes.all(), this.serving.bundle));
  }

  get own(): OwnObjects {
    return this.#own;
  }

  get informers(): AnyInformer[] {
    const ofEvictor = this.#evictor ? [this.#evictor.guards.webhook] : [];
    return [...this.workloads.informers, ...this.#own.informers, ...this.sources.informers, ...ofEvictor];
  }

  /** The caches without which no pod is served. */
  get essential(): AnyInformer[] {
    return [...this.workloads.essential, ...this.#own.essential];
  }

  /** Resolves once pods can be served, or the issuer stops. It needs neither the webhook nor any class. */
  async start(): Promise<void> {
    const began = performance.now();
    for (const informer of this.informers) informer.start();
    // Before the first lists are complete, a CA Secret that exists would look like one to create.
    await this.#until(() => this.workloads.synced && this.#own.informers.every(({ synced }) => synced));
    // One tenant's pods can make their list last minutes. Until it ends, each pod that calls is read by itself.
    const { pods, serviceAccounts } = this.workloads;
    const isSlow = (): boolean => performance.now() - began > POD_LIST_MS + pods.size * MS_PER_POD;
    await this.#until(() => (pods.synced && serviceAccounts.synced) || isSlow());
    await this.#until(() => this.#runtime.checkedClock.isRight);
    this.#started = true;
    this.classes.sync();
    void this.#servingLoop.run(this.#runtime);
    void this.#trustLoop.run(this.#runtime);
    void this.health.loop.run(this.#runtime);
    void this.#evictor?.loop.run(this.#runtime);
    await this.#until(() => this.serving.pair !== undefined);
  }

  #wakeCas(): void {
    if (!this.#started) return;
    this.classes.sync();
    this.#servingLoop.wake();
  }

  async #until(condition: () => boolean): Promise<void> {
    const { clock, signal } = this.#runtime;
    while (!condition() && !signal.aborted) await clock.sleep(20, signal);
  }
}
