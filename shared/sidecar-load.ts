import type { SidecarConfig } from './contract/sidecar-config.ts';

/** Whether the sidecar relays traffic or serves many hosts. Any other works for a moment, and then waits for hours. */
export function isBusy({ credentials }: SidecarConfig): boolean {
  return credentials.some(({ proxy, request }) => proxy || request.hosts);
}
