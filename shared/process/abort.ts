/**
 * A controller that also aborts with `parent`, and leaves nothing on it once aborted. `AbortSignal.any` and the
 * `signal` option of `addEventListener` both leak on a parent that lives as long as the process.
 */
export function childController(parent: AbortSignal): AbortController {
  const child = new AbortController();
  const abort = (): void => child.abort();
  parent.addEventListener('abort', abort);
  child.signal.addEventListener('abort', () => parent.removeEventListener('abort', abort));
  if (parent.aborted) abort();
  return child;
}
