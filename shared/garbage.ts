let collect: ((options?: object) => unknown) | undefined;

/** `node:v8` is loaded only now, since a sidecar's start has no need of it. */
export function setV8Flag(flag: string): void {
  process.getBuiltinModule('node:v8').setFlagsFromString(flag);
}

/**
 * For work that leaves much behind at once. V8 waits long before it frees buffers, and does not count the memory that
 * OpenSSL holds for keys and certificates. In a sidecar for a thousand hosts that is a third of the process.
 */
export function collectGarbage(): void {
  collector()();
}

/** Takes under a millisecond. V8 then uses the same few pages again, where it would go on to touch 2 MiB. */
export function collectYoungGarbage(): void {
  collector()({ type: 'minor' });
}

/** For a process that is going idle. It is slower, but V8 then gives its empty pages back to the kernel. */
export async function releaseMemory(): Promise<void> {
  // With `sync`, Node 20 would make only a minor collection.
  await collector()({ type: 'major', execution: 'async', flavor: 'last-resort' });
}

function collector(): NonNullable<typeof collect> {
  if (collect) return collect;
  setV8Flag('--expose-gc');
  collect = process.getBuiltinModule('node:vm').runInNewContext('gc') as NonNullable<typeof collect>;
  return collect;
}
