/** What the sidecar records about each generation, for its probe and for itself after a restart. */
import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { CredentialConfig, SidecarConfig } from '../../shared/contract/sidecar-config.ts';
import { dnsLabelOf } from '../../shared/values/ip.ts';
import { sameMembers } from '../../shared/values/list.ts';
import { expiryOf, type Material } from '../renewal/material.ts';
import { currentGeneration, filesDirectory } from './layout.ts';
import type { File } from './render.ts';
import { StateStore } from './state-store.ts';

/** The state file that says why a credential has no files yet. */
export const STATUS_FILE = 'status';

export interface Published {
  generation: string;
  material: Material;
  /** The pod's IPs at the time. Other ones mean that the sandbox was rebuilt. */
  podIPs: string[];
  /** Each file's digest, by path. */
  digests: Record<string, string>;
}

export function stateOf({ stateDirectory }: SidecarConfig, { request }: CredentialConfig): StateStore {
  return new StateStore(stateDirectory, 'credentials', request.credential);
}

export function digestsOf(files: File[]): Published['digests'] {
  return Object.fromEntries(files.map(({ path, content }) => [path, digestOf(content)]));
}

export function readPublished(volume: string, state: StateStore): Published | undefined {
  const text = state.read(currentGeneration(volume) ?? 'none');
  return text ? JSON.parse(text) : undefined;
}

/**
 * Whether an app may start on these files. Their key, chain and names were checked before they were published, so
 * it is enough that they are the same bytes, have not expired, and name the pod's present IPs.
 */
export function isServable(
  { material, podIPs, digests }: Published,
  volume: string,
  currentIPs: string[],
  now: number,
): boolean {
  const namesThePod = material.pairs.some(({ identity }) =>
    podIPs.some(
      (ip) => identity?.ips.includes(ip) || identity?.dnsNames.some((name) => name.startsWith(`${dnsLabelOf(ip)}.`)),
    ),
  );
  if (now >= expiryOf(material) || (namesThePod && !sameMembers(podIPs, currentIPs))) return false;
  try {
    return Object.entries(digests).every(
      ([path, digest]) => digestOf(readFileSync(join(filesDirectory(volume), path))) === digest,
    );
  } catch {
    return false;
  }
}

function digestOf(content: string | Buffer): string {
  return hash('sha256', content, 'base64url');
}
