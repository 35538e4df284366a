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
