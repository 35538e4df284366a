import type { X509Certificate } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { refOf } from '../../../kube/cluster.ts';
import { childController } from '../../../shared/process/abort.ts';
import type { SourceRegistry } from '../../sources/registry.ts';
import { ReconcileLoop } from '../reconcile-loop.ts';
import type { Publication } from '../trust-bundles/publication.ts';
import { PodsBehind, type PodsContext } from './pods-behind.ts';
import { ClassReconciler, type ClassState } from './reconciler.ts';

interface ControllerContext extends Omit<PodsContext, 'className' | 'isPublished'> {
  publicationOf(className: string): Publication | undefined;
}

interface Entry {
  uid: string | undefined;
  reconciler: ClassReconciler;
  pods: PodsBehind;
  loop: ReconcileLoop;
  stop: AbortController;
}

/** Starts and stops a ClassReconciler for each class in the cluster. */
export class ClassController {
  readonly #context: ControllerContext;
  readonly #sources: SourceRegistry;
  readonly #changed: (name: string) => void;
  readonly #entries = new Map<string, Entry>();
  #lastTurn = Promise.resolve();

  constructor(context: ControllerContext, sources: SourceRegistry, changed: (name: string) => void) {
    this.#context = context;
    this.#sources = sources;
    this.#changed = changed;
  }

  get(name: string): ClassState | undefined {
    return this.#entries.get(name)?.reconciler.state;
  }

  podsOf(name: string): PodsBehind | undefined {
    return this.#entries.get(name)?.pods;
  }

  /** Called when a namespace has changed, which may be one whose pods hold up a rotation. */
  namespacesChanged(): void {
    for (const { pods } of this.#entries.values()) if (!pods.isEmpty) pods.reportSoon();
  }

  all(): [name: string, state: ClassState][] {
    return [...this.#entries].map(([name, { reconciler }]) => [name, reconciler.state]);
  }

  /** Called when a class, or anything that one may depend on, has changed. */
  sync(): void {
    const uids = new Map(this.#context.own.classes.values().map((each) => [refOf(each).name, each.metadata?.uid]));
    for (const [name, { uid, loop, stop }] of this.#entries) {
      loop.wake();
      if (uids.has(name) && uids.get(name) === uid) continue;
      stop.abort();
      this.#entries.delete(name);
      this.#changed(name);
    }
    for (const [name, uid] of uids) if (!this.#entries.has(name)) this.#start(name, uid);
  }

  /** One change wakes every class. Each gets a turn of the event loop to itself, so that calls get in between them. */
  #nextTurn(): Promise<void> {
    this.#lastTurn = this.#lastTurn.then(() => setImmediate());
    return this.#lastTurn;
  }

  #start(className: string, uid: string | undefined): void {
    const stop = childController(this.#context.signal);
    const publication = (): Publication | undefined => this.#context.publicationOf(className);
    const isPublished = (root: X509Certificate): boolean => publication()?.pem.includes(String(root)) ?? false;
    const context = { ...this.#context, className, uid, publication, isPublished, signal: stop.signal };
    const pods: PodsBehind = new PodsBehind(context, () => loop.wake());
    const reconciler = new ClassReconciler(context, this.#sources, pods, () => this.#changed(className));
    const loop: ReconcileLoop = new ReconcileLoop(`class ${className}`, async () => {
      await this.#nextTurn();
      return stop.signal.aborted ? undefined : reconciler.reconcile();
    });
    this.#entries.set(className, { uid, reconciler, pods, loop, stop });
    void loop.run(context).then(() => reconciler.close());
  }
}
