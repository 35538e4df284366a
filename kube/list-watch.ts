/** List and watch. The client library's informer gives up after a reset or a 500, and never detects a silent connection. */
import { backoffMs } from '../shared/process/clock.ts';
import { ApiError, hasStatus, type KubeObject } from './cluster.ts';
import { readLines, TOO_LARGE } from './json-stream.ts';
import { type ListWatch, list, presentVersion, readStream } from './list.ts';

type WatchEvent<T> =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: T }
  | { type: 'ERROR'; object: { code: number; message: string } };

interface Position {
  /** Empty if a list must come next. */
  version: string;
  /** When to list again although nothing shows a need. */
  listAt: number;
}

/** The server is asked to end each watch after this long, or up to half more. One that outlasts it has gone silent. */
const WATCH_SECONDS = 16;
const SILENCE_SLACK_MS = 5000;
/** A version that is too old, or (after a restore of etcd) too new. */
const VERSION_UNUSABLE = [410, 504];
/**
 * A restore of etcd interrupts every watch, and one that resumes may find its version in use again, for other
 * changes. So a list follows any two failures in a row, after this long or up to twice as long.
 */
const RECHECK_MS = 60_000;
const REFILL_MS = 300_000;

export async function listAndWatch<T extends KubeObject>(options: ListWatch<T>): Promise<void> {
  const { handler, clock, signal } = options;
  const position: Position = { version: '', listAt: Infinity };
  const listWithin = (ms: number): void => {
    position.listAt = Math.min(position.listAt, clock.now() + ms);
  };
  let failures = 0;
  let hasFailed = false;
  while (!signal.aborted) {
    const started = performance.now();
    try {
      if (!position.version) Object.assign(position, { version: await list(options), listAt: Infinity });
      if (!(await watch(options, position))) await confirm(options, position);
      hasFailed = false;
      if (handler.needsList?.()) listWithin(REFILL_MS);
      if (clock.now() >= position.listAt) position.version = '';
    } catch (error) {
      if (signal.aborted) return;
      if (hasStatus(error, ...VERSION_UNUSABLE)) position.version = '';
      if (hasFailed && position.listAt === Infinity) listWithin(RECHECK_MS * (1 + Math.random()));
      hasFailed = true;
      handler.failed(error);
    }
    failures = performance.now() - started < 1000 ? failures + 1 : 0;
    if (failures > 0) await clock.sleep(backoffMs(failures, 200, 5000), signal);
  }
}

/**
 * A watch that brings nothing may have had nothing to tell: not even a bookmark comes while no object of its kind
 * changes. But one from a version that is too new looks just the same.
 */
async function confirm<T extends KubeObject>(options: ListWatch<T>, { version }: Position): Promise<void> {
  if (Number(await presentVersion(options)) < Number(version)) throw new ApiError(410, 'the version is too new');
  options.handler.alive();
}

/** Whether any event or bookmark arrived. */
async function watch<T extends KubeObject>(options: ListWatch<T>, position: Position): Promise<boolean> {
  const { handler } = options;
  let hasHeard = false;
  const seconds = Math.round(WATCH_SECONDS * (1 + Math.random() / 2));
  const query = {
    watch: 'true',
    allowWatchBookmarks: 'true',
    timeoutSeconds: `${seconds}`,
    resourceVersion: position.version,
  };
  await readStream(options, query, seconds * 1000 + SILENCE_SLACK_MS, (response) =>
    readLines<WatchEvent<T>>(response, (event) => {
      // Only a new list can tell which object was too large, because the list leaves that object out.
      if (event === TOO_LARGE) throw new ApiError(410, 'an object is too large to read');
      const { type, object } = event;
      if (type === 'ERROR') throw new ApiError(object.code, object.message);
      if (type === 'DELETED') handler.remove(object);
      else if (type !== 'BOOKMARK') handler.put(object);
      position.version = object.metadata?.resourceVersion ?? position.version;
      hasHeard = true;
      handler.alive();
    }),
  );
  return hasHeard;
}
