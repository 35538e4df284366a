/**
 * V8 does not count the memory that OpenSSL holds for keys, certificates and connections, so by itself it would collect
 * far too late. The webhook starts the sidecar with `--expose-gc`.
 */
export function collectGarbage(): void {
  globalThis.gc?.();
}
