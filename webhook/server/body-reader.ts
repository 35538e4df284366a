/** Reads AdmissionReviews in bounded memory, however large they are and however many arrive at once. */
import type { IncomingMessage } from 'node:http';
import { INJECT_ANNOTATION } from '../../shared/contract/names.ts';
import { MAX_REVIEW_MIB, MAX_REVIEW_VALUES } from '../inject/size-limits.ts';
import type { AdmissionRequest } from './review.ts';

/** `problem` says which limit the review exceeds. The request then holds only its UID and namespace. */
export interface Body {
  request?: AdmissionRequest;
  problem?: string;
}

const MAX_BYTES = MAX_REVIEW_MIB * 2 ** 20;
/** Nearly every review is smaller than this, and never waits in the queue. */
const SMALL_BYTES = 64 * 1024;
/** A sender that stalls must not hold up the queue. */
const READ_TIMEOUT_MS = 5000;
const FIX = `move the bulk into a ConfigMap, or remove the annotation ${INJECT_ANNOTATION}`;
const [QUOTE, BACKSLASH, COMMA, BRACE, BRACKET] = Buffer.from('"\\,{[');

export class BodyReader {
  #queue: Promise<unknown> = Promise.resolve();

  /** Gives what `answer` makes of the body. Large bodies are read one at a time, and wait unread in their sockets. */
  async read<T>(stream: IncomingMessage, answer: (body: Body) => T): Promise<T> {
    const respond = async (): Promise<T> => answer(parse(await readBytes(stream)));
    if (Number(stream.headers['content-length']) <= SMALL_BYTES) return respond();
    const turn = this.#queue.then(() => {
      const timer = setTimeout(() => stream.destroy(), READ_TIMEOUT_MS);
      return respond().finally(() => clearTimeout(timer));
    });
    this.#queue = Promise.allSettled([turn]).then(() => {});
    return turn;
  }
}

/** Discards what lies far past the limit, but reads to the end: the API server takes an earlier answer for a failure. */
async function readBytes(stream: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    if (size <= MAX_BYTES) chunks.push(chunk);
    size += chunk.length;
  }
  return Buffer.concat(chunks);
}

function parse(bytes: Buffer): Body {
  if (bytes.length > MAX_BYTES) return tooLarge(bytes, `${MAX_REVIEW_MIB} MiB as JSON`);
  if (countValues(bytes) > MAX_REVIEW_VALUES) return tooLarge(bytes, `${MAX_REVIEW_VALUES} fields and list items`);
  try {
    return { request: JSON.parse(bytes.toString()).request };
  } catch {
    return {};
  }
}

/** Counts fields and list items before the parser spends memory on them. An empty object or list counts once more. */
function countValues(json: Buffer): number {
  let values = 0;
  let inString = false;
  for (let index = 0; index < json.length; index++) {
    const byte = json[index];
    if (byte === BACKSLASH) index++;
    else if (byte === QUOTE) inString = !inString;
    else if (!inString && (byte === COMMA || byte === BRACE || byte === BRACKET)) values++;
  }
  return values;
}

/** A refusal needs the request's UID, which the API server writes, with the namespace, before the pod. */
function tooLarge(bytes: Buffer, limit: string): Body {
  const head = bytes.toString('utf8', 0, SMALL_BYTES);
  const [uid, namespace] = ['uid', 'namespace'].map((key) => new RegExp(`"${key}":\\s*"([-\\w]+)"`).exec(head)?.[1]);
  if (!uid) return {};
  return {
    request: { uid, namespace },
    problem: `podtls admits pods of up to ${limit}, and this one has more: ${FIX}`,
  };
}
