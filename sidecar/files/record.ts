/** What the sidecar records about each generation, for its probe and for itself after a restart. */
import { hash } from 'node:crypto';
import { join } from 'node:path';
import type { CredentialConfig, SidecarConfig } from '../../shared/contract/sidecar-config.ts';
import { dnsLabelOf } from '../../shared/values/ip.ts';
import { sameMembers } from '../../shared/values/list.ts';
import { expiryOf, type Material } from '../renewal/material.ts';
import { readUnnoticed } from './access-times.ts';
import { currentGeneration, DATA, filesDirectory, linkTarget } from './layout.ts';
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
  return state.readJson(currentGeneration(volume) ?? 'none');
}

/**
 * Whether an app may start on these files. Their key, chain and names were checked before they were published, so
 * it is enough that they are the same bytes, have not expired, and name the pod's present IPs.
 */
export function isServable(published: Published, volume: string, currentIPs: string[], now: number): boolean {
  const { material, podIPs } = published;
  const namesThePod = material.pairs.some(({ identity }) =>
    podIPs.some(
      (ip) => identity?.ips.includes(ip) || identity?.dnsNames.some((name) => name.startsWith(`${dnsLabelOf(ip)}.`)),
    ),
  );
  if (now >= expiryOf(material) || (namesThePod && !sameMembers(podIPs, currentIPs))) return false;
  return isIntact(published, volume);
}

/** Whether each name still leads to the bytes that were published. */
export function isIntact({ generation, digests }: Published, volume: string): boolean {
  const folder = filesDirectory(volume);
  const isAsWritten = ([path, digest]: [string, string]): boolean => {
    const [name = ''] = path.split('/');
    return (
      linkTarget(join(folder, name)) === join(DATA, name) &&
      digestOf(readUnnoticed(join(folder, generation, path))) === digest
    );
  };
  try {
    return linkTarget(join(folder, generation)) === undefined && Object.entries(digests).every(isAsWritten);
  } catch {
    return false;
  }
}

export function digestOf(content: string | Buffer): string {
  return hash('sha256', content, 'base64url');
}
