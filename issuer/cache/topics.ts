import { keyOf } from '../../kube/cluster.ts';
import { childController } from '../../shared/process/abort.ts';
import type { Clock } from '../../shared/process/clock.ts';
import type { PackedLabels } from './labels.ts';

export type TopicKind =
  'pod' | 'namespace' | 'service' | 'selectors' | 'node' | 'listeners' | 'hosts' | 'secrets' | 'class' | 'issuer-trust';

export function topic(kind: TopicKind, name = '', namespace?: string): string {
  return `${kind}:${keyOf({ namespace, name })}`;
}

interface Waiter {
  /** The labels of the pod that waits. */
  labels: PackedLabels;
  wake(): void;
}

/** Publish and subscribe: a long poll waits on the topics of the objects that it has read. */
export class Topics {
  readonly #waiters = new Map<string, Set<Waiter>>();
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Resolves true when one of `topics` is published, and false after `ms` or when `signal` aborts. */
  async wait(
    topics: ReadonlySet<string>,
    ms: number,
    signal: AbortSignal,
    labels: PackedLabels = '',
  ): Promise<boolean> {
    const sleep = childController(signal);
    let isWoken = false;
    const wake = (): void => {
      isWoken = true;
      sleep.abort();
    };
    const waiter: Waiter = { labels, wake };
    for (const topic of topics) this.#waiters.set(topic, (this.#waiters.get(topic) ?? new Set()).add(waiter));
    await this.#clock.sleep(ms, sleep.signal);
    // This takes the child's listener off `signal`.
    sleep.abort();
    for (const topic of topics) {
      const waiters = this.#waiters.get(topic);
      if (waiters?.delete(waiter) && waiters.size === 0) this.#waiters.delete(topic);
    }
    return isWoken;
  }

  /** Wakes the waiters of a topic, or only those whose pods have labels that it `concerns`. */
  publish(topic: string, concerns: (labels: PackedLabels) => boolean = () => true): void {
    for (const waiter of [...(this.#waiters.get(topic) ?? [])]) if (concerns(waiter.labels)) waiter.wake();
  }
}
