/**
 * Recognises an earlier injection by its structure: in a copied or restored pod, or when the API server calls us
 * again after another webhook.
 */
import type { V1Container, V1PodSpec } from '@kubernetes/client-node';
import { SIDECAR_NAME } from '../shared/contract.ts';
import { milliUnits } from '../shared/quantity.ts';
import { CONFIG_ENV } from '../shared/sidecar-config.ts';
import { containersOf, type PlacedContainer } from './pod.ts';
import { CONTAINERS_ENV } from './sidecar.ts';
import { holdsOurToken, isOurVolumeName, looksInjected } from './volumes.ts';

export interface Survey {
  sidecar?: PlacedContainer;
  /** The names of the volumes that an earlier injection added. */
  ourVolumes: Set<string>;
  /** Every container but our sidecar. */
  others: PlacedContainer[];
}

export function survey(spec: V1PodSpec): Survey {
  const volumes = spec.volumes ?? [];
  const tokens = volumes.filter(holdsOurToken).map(({ name }) => name);
  const all = containersOf(spec);
  const sidecar = all.find(
    ({ container, startOrder }) =>
      container.name === SIDECAR_NAME &&
      startOrder !== Infinity &&
      (container.env?.some(({ name }) => name === CONFIG_ENV) ||
        container.volumeMounts?.some(({ name }) => tokens.includes(name))),
  );
  const injected = sidecar !== undefined || tokens.length > 0;
  const ours = injected ? volumes.filter(looksInjected) : [];
  // Some tools strip a copied pod's volumes and leave their mounts.
  const orphans = all
    .flatMap(({ container }) => container.volumeMounts ?? [])
    .filter(({ name }) => isOurVolumeName(name) && !volumes.some((volume) => volume.name === name));
  return {
    sidecar,
    ourVolumes: new Set([...ours, ...orphans].map(({ name }) => name)),
    others: all.filter((placed) => placed !== sidecar),
  };
}

/** The containers that were there when `sidecar` was injected. One that came later must not change it. */
export function containersSeenBy(sidecar: V1Container, others: V1Container[]): V1Container[] {
  const names = sidecar.env?.find(({ name }) => name === CONTAINERS_ENV)?.value?.split(',') ?? [];
  return others.filter(({ name }) => names.includes(name));
}

/** Whether `found` is `wanted`, but for what the API server's defaults and other webhooks add. */
export function isCurrent(found: V1Container, wanted: V1Container): boolean {
  const { resources, ...rest } = wanted;
  const sameAmounts = (['requests', 'limits'] as const).every((bound) =>
    Object.entries(resources?.[bound] ?? {}).every(
      ([name, amount]) => milliUnits(found.resources?.[bound]?.[name] ?? 0) === milliUnits(amount),
    ),
  );
  const leftovers = found.args ?? found.livenessProbe ?? found.readinessProbe ?? found.lifecycle;
  return sameAmounts && !leftovers && `${found.command}` === `${wanted.command}` && contains(found, rest);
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
