/** Reads AdmissionReviews in bounded memory, however large they are and however many arrive at once. */
import type { IncomingMessage } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { getHeapStatistics } from 'node:v8';
import { INJECT_ANNOTATION } from '../../shared/contract/names.ts';
import { collectGarbage } from '../../shared/garbage.ts';
import { MAX_REVIEW_MIB, MAX_REVIEW_VALUES } from '../inject/size-limits.ts';
import { Excerpt } from './excerpt.ts';
import { withoutManagedFields } from './managed-fields.ts';
import type { AdmissionRequest } from './review.ts';

/** `excess` says which limit the review passed. The request then holds only its UID and namespace. */
export interface Body {
  request?: AdmissionRequest;
  excess?: string;
}

type Answer = (body: Body) => string | undefined;

const MAX_BYTES = MAX_REVIEW_MIB * 2 ** 20;
/** Nearly every pod is smaller, and never waits. */
const SMALL_BYTES = 64 * 1024;
const SMALL_ANSWER_BYTES = 16 * 1024;
/** A sender that stalls loses its turn. */
const TURN_MS = 5000;
const MAX_GARBAGE_BYTES = 6 * 2 ** 20;
/** More than V8 lets ordinary reviews leave. A forced collection also discards their optimised code. */
const MAX_SMALL_GARBAGE_BYTES = 18 * 2 ** 20;
const FIX = `move the bulk into a ConfigMap, or remove the annotation ${INJECT_ANNOTATION}`;

export class BodyReader {
  #queue: Promise<unknown> = Promise.resolve();
  #sending: Promise<undefined> | undefined;
  #buffer: Buffer | undefined;
  /** What the process held after the last collection. */
  #tidyBytes = heldBytes();
  /** How much has come and gone since the heap was last measured, which is slow. */
  #uncheckedBytes = 0;

  /**
   * Gives what `answer` makes of the body. Large bodies take turns, and wait unread in their sockets. `isLarge` says
   * that the body or the answer was large, so that its connection holds large buffers.
   */
  async exchange(stream: IncomingMessage, answer: Answer): Promise<{ text: string | undefined; isLarge: boolean }> {
    if (!(Number(stream.headers['content-length']) <= SMALL_BYTES)) {
      const text = this.#queue.then(async () => answer(await this.#readLarge(stream)));
      this.#queue = Promise.allSettled([text]).then(() => {});
      return { text: await text, isLarge: true };
    }
    const bytes = await readSmall(stream);
    while (this.#sending) await this.#sending;
    const text = answer(parse(withoutManagedFields(bytes.toString())));
    this.#uncheckedBytes += bytes.length + (text?.length ?? 0);
    if (this.#uncheckedBytes > SMALL_BYTES) this.#tidy(MAX_SMALL_GARBAGE_BYTES);
    const isLarge = (text?.length ?? 0) > SMALL_ANSWER_BYTES;
    // An answer is freed only in the event loop's next turn, and one turn could bring hundreds.
    if (isLarge) this.#sending = nextTurn().then(() => (this.#sending = undefined));
    return { text, isLarge };
  }

  async #readLarge(stream: IncomingMessage): Promise<Body> {
    this.#buffer ??= Buffer.allocUnsafeSlow(MAX_BYTES);
    const excerpt = new Excerpt(this.#buffer);
    const timer = setTimeout(() => stream.destroy(), TURN_MS);
    try {
      // It reads past the limit, since the API server takes an answer before the end of its request for a failure.
      for await (const chunk of stream) {
        excerpt.add(chunk);
        this.#tidy(MAX_GARBAGE_BYTES);
      }
    } finally {
      clearTimeout(timer);
    }
    const { bytes, isFull, values } = excerpt;
    if (isFull) return tooLarge(bytes, `${MAX_REVIEW_MIB} MiB as JSON`);
    if (values > MAX_REVIEW_VALUES) return tooLarge(bytes, `${MAX_REVIEW_VALUES} fields and list items`);
    return parse(bytes.toString());
  }

  /** V8 would let the remains of dozens of large reviews pile up before it frees them. */
  #tidy(mostGarbage: number): void {
    this.#uncheckedBytes = 0;
    if (heldBytes() < this.#tidyBytes + mostGarbage) return;
    collectGarbage();
    this.#tidyBytes = heldBytes();
  }
}

function heldBytes(): number {
  const { used_heap_size, external_memory } = getHeapStatistics();
  return used_heap_size + external_memory;
}

function readSmall(stream: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  return new Promise((resolve, reject) => {
    stream.on('data', (chunk) => chunks.push(chunk));
    stream.on('end', () => resolve((chunks.length === 1 && chunks[0]) || Buffer.concat(chunks))).on('error', reject);
  });
}

function parse(json: string): Body {
  try {
    return { request: JSON.parse(json).request };
  } catch {
    return {};
  }
}

/** The API server writes the request's UID and namespace before the pod. */
function tooLarge(bytes: Buffer, limit: string): Body {
  const head = bytes.toString('utf8', 0, SMALL_BYTES);
  const [uid, namespace] = ['uid', 'namespace'].map((key) => new RegExp(`"${key}":\\s*"([-\\w]+)"`).exec(head)?.[1]);
  if (!uid) return {};
  return { request: { uid, namespace }, excess: `podtls admits pods of up to ${limit}, and this one has more: ${FIX}` };
}
