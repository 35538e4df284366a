/** Lists a scope page by page, with pages as large as its objects allow. */
import { childController } from '../shared/process/abort.ts';
import type { Clock } from '../shared/process/clock.ts';
import { ApiError, type KubeObject, keyOf, type Resource, refOf, type Scope, type WatchHandler } from './cluster.ts';
import { readItems, TOO_LARGE } from './json-stream.ts';
import { collectionPath } from './paths.ts';
import type { Transport } from './transport.ts';

export interface ListWatch<T extends KubeObject> {
  send: Transport;
  resource: Resource<T>;
  scope: Scope;
  handler: WatchHandler<T>;
  clock: Clock;
  signal: AbortSignal;
}

interface PageEnd {
  resourceVersion: string;
  continue?: string;
}

const MAX_PAGE_ITEMS = 250;
/** The API server gives up a request after a minute, so a page of large objects must be a short one. */
const PAGE_MS = 30_000;
const QUICK_PAGE_MS = 2000;

/** Gives the handler every object, and returns the version from which to watch. */
export async function list<T extends KubeObject>(options: ListWatch<T>): Promise<string> {
  const { handler, clock, signal } = options;
  const keys = new Set<string>();
  let limit = MAX_PAGE_ITEMS;
  let next = '';
  for (;;) {
    const started = clock.now();
    const end = await readPage(options, { limit: `${limit}`, continue: next }, keys).catch((error) => {
      // A page that failed slowly may have been too long. It is read again from the same place.
      const wasSlow = clock.now() - started > QUICK_PAGE_MS;
      if (!wasSlow || limit === 1 || signal.aborted || (error instanceof ApiError && error.status < 500)) throw error;
      limit = Math.ceil(limit / 16);
    });
    if (!end) continue;
    if (!end.continue) {
      handler.listed(keys);
      handler.alive();
      return end.resourceVersion;
    }
    next = end.continue;
    if (clock.now() - started < QUICK_PAGE_MS) limit = Math.min(limit * 2, MAX_PAGE_ITEMS);
  }
}

/** From the shortest list there is. With its label, the API server might search every object for one that has it. */
export function presentVersion(options: Omit<ListWatch<KubeObject>, 'handler'>): Promise<string> {
  const scope = { ...options.scope, label: undefined };
  return readStream({ ...options, scope }, { limit: '1' }, PAGE_MS, async (response) => {
    const { metadata } = await readItems<unknown, { metadata: PageEnd }>(response, () => {});
    return metadata.resourceVersion;
  });
}

function readPage<T extends KubeObject>(
  options: ListWatch<T>,
  query: Record<string, string>,
  keys: Set<string>,
): Promise<PageEnd> {
  return readStream(options, query, PAGE_MS, async (response) => {
    const { metadata } = await readItems<T, { metadata: PageEnd }>(response, (item) => {
      if (item === TOO_LARGE) return;
      keys.add(keyOf(refOf(item)));
      options.handler.put(item);
    });
    return metadata;
  });
}

/** Gets the scope's collection, and cuts the connection if `read` has not ended after `ms`. */
export async function readStream<Result>(
  { send, resource, scope, clock, signal }: Omit<ListWatch<KubeObject>, 'handler'>,
  query: Record<string, string>,
  ms: number,
  read: (response: AsyncIterable<Buffer>) => Promise<Result>,
): Promise<Result> {
  const timer = childController(signal);
  const connection = new AbortController();
  let ended = false;
  void clock.sleep(ms, timer.signal).then(() => ended || connection.abort());
  try {
    const path = collectionPath(resource, scope, query);
    const result = await read(await send({ method: 'GET', path, streamSignal: connection.signal }));
    ended = true;
    return result;
  } finally {
    timer.abort();
  }
}
