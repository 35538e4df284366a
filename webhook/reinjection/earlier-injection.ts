/**
 * Recognises an earlier injection by its structure: in a copied or restored pod, or when the API server calls us
 * again after another webhook.
 */
import type { V1Container } from '@kubernetes/client-node';
import { INJECTED_LABEL, SIDECAR_NAME } from '../../shared/contract/names.ts';
import { isRunnerName } from '../../shared/contract/reload-command.ts';
import { CONFIG_ENV } from '../../shared/contract/sidecar-config.ts';
import { containersOf, type PlacedContainer, type Pod } from '../inject/pod.ts';
import { CONTAINERS_ENV } from '../inject/sidecar.ts';
import { MAX_CONTAINERS } from '../inject/size-limits.ts';
import { holdsOurToken, isOurVolumeName, looksInjected } from '../inject/volumes.ts';

export interface Survey {
  sidecar?: PlacedContainer;
  /** Whether any trace of an earlier injection is left. */
  wasInjected: boolean;
  /** The names of the volumes that an earlier injection added, and of ours that are mounted but not declared. */
  ourVolumes: Set<string>;
  /** Every container but our own. */
  others: PlacedContainer[];
}

export function survey({ metadata, spec }: Pod): Survey {
  const volumes = spec.volumes ?? [];
  const tokens = new Set(volumes.filter(holdsOurToken).map(({ name }) => name));
  const all = containersOf(spec).filter(({ container }) => !isReloadContainer(container));
  const sidecar = all.find(
    ({ container, startOrder }) =>
      container.name === SIDECAR_NAME &&
      startOrder !== Infinity &&
      (container.env?.some(({ name }) => name === CONFIG_ENV) ||
        container.volumeMounts?.some(({ name }) => tokens.has(name))),
  );
  const injected = sidecar !== undefined || tokens.size > 0;
  const ourVolumes = new Set(injected ? volumes.filter(looksInjected).map(({ name }) => name) : undefined);
  // Some tools strip a copied pod's volumes and leave their mounts.
  const declared = new Set(volumes.map(({ name }) => name));
  for (const { name } of all.flatMap(({ container }) => container.volumeMounts ?? [])) {
    if (isOurVolumeName(name) && !declared.has(name)) ourVolumes.add(name);
  }
  return {
    sidecar,
    wasInjected: injected || metadata?.labels?.[INJECTED_LABEL] !== undefined,
    ourVolumes,
    others: all.filter((placed) => placed !== sidecar),
  };
}

/** Whether we added this container, to run a reload command. */
export function isReloadContainer({ name, restartPolicy, volumeMounts }: V1Container): boolean {
  return (
    restartPolicy === 'Always' && isRunnerName(`${name}`) && (volumeMounts ?? []).some((mount) => mount.name === name)
  );
}

/** The containers that were there when `sidecar` was injected. A container added later must not change the sidecar. */
export function containersSeenBy(sidecar: V1Container, others: V1Container[]): V1Container[] {
  const names = sidecar.env?.find(({ name }) => name === CONTAINERS_ENV)?.value?.split(',', MAX_CONTAINERS) ?? [];
  return others.filter(({ name }) => names.includes(name));
}

/** Whether everything in `part` is also in `whole`. */
export function contains(whole: unknown, part: unknown): boolean {
  if (part === undefined) return true;
  if (Array.isArray(part)) {
    return Array.isArray(whole) && part.every((item) => whole.some((candidate) => contains(candidate, item)));
  }
  if (!isObject(part) || !isObject(whole)) return whole === part;
  return Object.entries(part).every(([key, value]) => contains(whole[key], value));
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}
