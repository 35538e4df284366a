/** The stated limits of admission. They lie far above real pods, and bound the memory that one review can take. */
import type { V1Container, V1PodSpec } from '@kubernetes/client-node';
import { SIDECAR_NAME } from '../../shared/contract/names.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import type { Operation } from './patch.ts';

export const MAX_CONTAINERS = 256;
const MAX_OWN_CONTAINERS = 16;
/** This limit also keeps the sidecar's configuration within the longest variable with which Linux starts a process. */
const MAX_PATCH_KIB = 128;
export const MAX_REVIEW_MIB = 4;
/** A value that takes two bytes as JSON takes up to a hundred bytes of memory once it is parsed. */
export const MAX_REVIEW_VALUES = 50_000;

/** Our own containers do not count, so that a pod which we admitted passes again. */
export function checkContainerCount({ initContainers, containers }: V1PodSpec): void {
  const ours = (initContainers ?? []).filter(({ name }) => `${name}`.startsWith(SIDECAR_NAME)).length;
  const count = containers.length + (initContainers?.length ?? 0) - Math.min(ours, MAX_OWN_CONTAINERS);
  if (count <= MAX_CONTAINERS) return;
  throw new InvalidValue(
    `podtls admits pods of up to ${MAX_CONTAINERS} containers, and this one has ${count}: split it`,
  );
}

/** The patch as JSON. It is measured operation by operation, since it could be a thousand times the review's size. */
export function encodeWithinLimit(patch: Operation[]): string {
  let bytes = '['.length;
  const operations = patch.map((operation) => {
    const json = JSON.stringify(operation);
    bytes += Buffer.byteLength(json) + ','.length;
    if (bytes > MAX_PATCH_KIB * 1024) throw patchTooLarge();
    return json;
  });
  return `[${operations.join(',')}]`;
}

/** Refuses a copy of a user's container before it is encoded, since its strings can be megabytes long. */
export function checkCopySize(container: V1Container): void {
  if (textLength(container) > MAX_PATCH_KIB * 1024) throw patchTooLarge();
}

function textLength(value: unknown): number {
  if (typeof value === 'string') return value.length;
  return Object.values(value ?? {}).reduce((sum: number, item) => sum + textLength(item), 0);
}

function patchTooLarge(): InvalidValue {
  return new InvalidValue(
    `podtls would change more than ${MAX_PATCH_KIB} KiB of this pod: give the files to fewer containers with ` +
      'podtls.io/containers, or shorten the podtls.io annotations or the environment that a reload command gets',
  );
}
