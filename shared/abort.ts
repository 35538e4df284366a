/** A controller that also aborts with `parent`. Unlike AbortSignal.any on Node 20, it leaves nothing behind. */
export function childController(parent: AbortSignal): AbortController {
  const child = new AbortController();
  if (parent.aborted) child.abort();
  parent.addEventListener('abort', () => child.abort(), { signal: child.signal });
  return child;
}
