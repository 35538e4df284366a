let next: Promise<void> | undefined;

/**
 * Resolves, for all who wait, once the event loop has read every socket that is ready. Calls that arrived together
 * then go through each step together, while its code and the curve's tables are in the processor's cache.
 */
export function endOfTurn(): Promise<void> {
  next ??= new Promise((resolve) =>
    setImmediate(() => {
      next = undefined;
      resolve();
    }),
  );
  return next;
}

/** Between two steps. It reads no socket and no watch, so nothing that the first step checked can have changed. */
export function letOthersCatchUp(): Promise<void> {
  return Promise.resolve();
}
