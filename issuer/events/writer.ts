/** Creates and deletes Events, within each namespace's budget of API calls. */

import type { CoreV1Event, V1ObjectReference } from '@kubernetes/client-node';
import { ignoring, type Ref } from '../../kube/cluster.ts';
import { EVENTS } from '../../kube/resources.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { messageOf } from '../../shared/values/errors.ts';
import { ConcurrencyLimiter } from '../budgets/concurrency-limiter.ts';
import { digest } from '../runtime/digest.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { EVENT_TYPES, type EventContent } from './reasons.ts';

/** What an Event is about. It is a pod unless it says otherwise. */
export interface InvolvedObject extends Pick<V1ObjectReference, 'apiVersion' | 'kind'> {
  namespace: string;
  name: string;
  uid: string;
}

const MAX_MESSAGE_LENGTH = 1024;

export class EventWriter {
  readonly #runtime: Runtime;
  /** About 100 writes a second for one namespace. */
  readonly limiter = new ConcurrencyLimiter({
    what: 'Events, verdicts and evictions',
    total: 10,
    perNamespace: 4,
    waiting: 1000,
    restMs: () => 40,
  });

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** `id` names the Event among its object's, so that a second replica's collides with the first. */
  create(object: InvolvedObject, id: string, content: EventContent): Promise<boolean> {
    return this.#write(object, false, () => this.#create(object, id, content));
  }

  /** The issuer has no right to update an Event. Without content the Event is only deleted. */
  replace(object: InvolvedObject, id: string, content: EventContent | undefined): Promise<boolean> {
    return this.#write(object, true, async () => {
      await this.#runtime.cluster.delete(EVENTS, refOf(object, id));
      if (content) await this.#create(object, id, content);
    });
  }

  /** Never rejects, since a lost Event must not fail the call that caused it. */
  async #write({ namespace, name }: InvolvedObject, urgent: boolean, work: () => Promise<void>): Promise<boolean> {
    const { log, signal } = this.#runtime;
    try {
      await this.limiter.run({ namespace, urgent, signal }, work);
      return true;
    } catch (error) {
      if (!(error instanceof Refusal || signal.aborted))
        log.warn({ namespace, pod: name, error: messageOf(error) }, 'cannot record an Event');
      return false;
    }
  }

  async #create(object: InvolvedObject, id: string, content: EventContent): Promise<void> {
    const { cluster, clock, log } = this.#runtime;
    const event = buildEvent(object, id, content, new Date(clock.now()));
    log.info({ namespace: object.namespace, pod: object.name, reason: content.reason }, event.message ?? '');
    // A namespace that is being deleted forbids new Events, and will on the next try too.
    await cluster.create(EVENTS, event).catch(ignoring(403, 409));
  }
}

function refOf({ namespace, uid }: InvolvedObject, id: string): Ref {
  return { namespace, name: `podtls.${digest(`${uid} ${id}`)}` };
}

function buildEvent(
  object: InvolvedObject,
  id: string,
  { reason, message, reportingInstance }: EventContent,
  now: Date,
): CoreV1Event {
  const { apiVersion = 'v1', kind = 'Pod', namespace, name, uid } = object;
  const types: Partial<Record<EventContent['reason'], string>> = EVENT_TYPES;
  return {
    metadata: refOf(object, id),
    involvedObject: { apiVersion, kind, namespace, name, uid },
    type: types[reason] ?? 'Warning',
    reason,
    message: message.slice(0, MAX_MESSAGE_LENGTH),
    source: { component: 'podtls-issuer' },
    reportingInstance,
    count: 1,
    firstTimestamp: now,
    lastTimestamp: now,
  };
}
