/** The mounts of our volumes in the user's containers. */
import { posix } from 'node:path';
import type { V1Container, V1PodSpec, V1Volume, V1VolumeMount } from '@kubernetes/client-node';
import { annotationKey, type Credential } from '../../shared/annotations/credential.ts';
import type { PodRequest } from '../../shared/annotations/parse.ts';
import { filesVolumeName } from '../../shared/contract/injected-pod.ts';
import { FILES_SUBDIRECTORY } from '../../shared/contract/sidecar-config.ts';
import { InvalidValue, quote } from '../../shared/values/errors.ts';
import type { Survey } from '../reinjection/earlier-injection.ts';
import type { Placement } from '../reinjection/sidecar-placement.ts';
import type { InjectionSettings } from '../settings.ts';
import { isReadOnlyMountOf, mayBeWritable } from './observation.ts';
import { type Operation, reconcile } from './patch.ts';

interface Folder {
  /** As the user wrote it. */
  path: string;
  /** Normalised, and with a slash at its end. */
  real: string;
}

/** Where a credential is mounted. */
interface CredentialFolder extends Folder {
  credential: Credential;
}

export function patchMounts(
  spec: V1PodSpec,
  request: PodRequest,
  found: Survey,
  placement: Placement,
  settings: InjectionSettings,
): Operation[] {
  const { credentials } = request;
  const { others, ourVolumes, wasInjected } = found;
  // Other annotations, or another release, may have put our mounts elsewhere.
  const mayHaveMoved = wasInjected && !placement.isKept;
  const folders = credentials.map((credential) => ({
    credential,
    path: credential.mountPath,
    real: resolved(credential.mountPath),
  }));
  return others.flatMap(({ container, pointer, startOrder }) => {
    const given = folders.filter(({ credential }) => credential.options.containers?.includes(container.name) ?? true);
    const wanted = given.map(({ credential, path }) => {
      const statesReadOnly = container.volumeMounts?.some(
        (mount) => mount.mountPath === path && isReadOnlyMountOf(credential, mount),
      );
      const isWritable = mayBeWritable(request, credential, settings) && !statesReadOnly;
      return mountOf(credential, startOrder <= placement.startsAfter, isWritable);
    });
    const isInOurPlace = (mount: V1VolumeMount): boolean =>
      wanted.some(({ name, mountPath }) => mount.name === name && mount.mountPath === mountPath);
    const isOurs = (mount: V1VolumeMount): boolean =>
      ourVolumes.has(mount.name) && isWholeFolder(mount) && (mayHaveMoved || isInOurPlace(mount));

    const theirs = (container.volumeMounts ?? []).filter((mount) => !isOurs(mount));
    for (const mount of theirs) if (ourVolumes.has(mount.name)) checkOwnMount(container, mount, credentials);
    checkPlaces(spec, container, theirs, given);
    return reconcile(`${pointer}/volumeMounts`, container.volumeMounts, isOurs, wanted);
  });
}

/** Throws InvalidValue unless each credential's folder can be mounted beside the user's own mounts. */
function checkPlaces(
  spec: V1PodSpec,
  container: V1Container,
  theirs: V1VolumeMount[],
  given: CredentialFolder[],
): void {
  const taken = theirs.map(({ mountPath }) => folderAt(mountPath));
  for (const { devicePath } of container.volumeDevices ?? []) taken.push(folderAt(devicePath));
  for (const folder of given) {
    const { credential, path, real } = folder;
    const isInside = (other: Folder): boolean => other !== folder && other.real.startsWith(real);
    const clash = (taken.find(isInside) ?? given.find(isInside))?.path;
    if (clash) {
      throw new InvalidValue(
        `container ${container.name} has a mount at ${clash}, where podtls would mount ${path}: ${fix(credential)}`,
      );
    }
    const parent = theirs[parentIndex(taken, folder)];
    // If the container already has this mount, its folder exists: the user wrote the mount, or the pod has run before.
    if (parent && !container.volumeMounts?.some(({ mountPath }) => mountPath === path)) {
      checkParent(spec, container, credential, parent);
    }
  }
}

/**
 * A container that starts before the sidecar, such as a mesh's proxy, gets the volume's root: the kubelet would create
 * a missing subPath as root's, and sticky. So does any container under `layout: files`, since Kata has no subPath.
 */
function mountOf(credential: Credential, startsEarlier: boolean, isWritable: boolean): V1VolumeMount {
  const subPath = startsEarlier || credential.options.layout === 'files' ? undefined : FILES_SUBDIRECTORY;
  const readOnly = subPath && isWritable ? undefined : true;
  return { name: filesVolumeName(credential), mountPath: credential.mountPath, readOnly, subPath };
}

function isWholeFolder({ subPath, subPathExpr }: V1VolumeMount): boolean {
  return !subPathExpr && (!subPath || subPath === FILES_SUBDIRECTORY);
}

/** A user may mount a credential's whole volume at a further path. */
function checkOwnMount({ name }: V1Container, mount: V1VolumeMount, credentials: Credential[]): void {
  const credential = credentials.find((each) => filesVolumeName(each) === mount.name);
  if (!credential) {
    const volumes = credentials.map(filesVolumeName).join(', ');
    throw new InvalidValue(
      `container ${name} mounts the volume ${mount.name}, which holds no credential: remove that mount, or name one of ${volumes}`,
    );
  }
  if (isWholeFolder(mount)) return;
  throw new InvalidValue(
    `container ${name} mounts ${quote(mount.subPath ?? mount.subPathExpr ?? '')} of the volume ${mount.name} by subPath, and such a mount ` +
      `never sees a renewal: remove it, and choose a folder with ${annotationKey(credential.name, 'mount-path')} and a name with ` +
      annotationKey(credential.name, 'file-names'),
  );
}

/** The index of the deepest folder that holds the credential's folder, or -1. */
function parentIndex(taken: Folder[], folder: CredentialFolder): number {
  const parents = taken.filter(({ real }) => folder.real.startsWith(real));
  const [deepest] = parents.sort((a, b) => b.real.length - a.real.length);
  return deepest ? taken.indexOf(deepest) : -1;
}

/** The container runtime cannot create a mount point in a read-only volume, and the container would crash for ever. */
function checkParent(spec: V1PodSpec, container: V1Container, credential: Credential, parent: V1VolumeMount): void {
  const volume = spec.volumes?.find(({ name }) => name === parent.name);
  if (canHoldMountPoint(spec, parent, volume, credential)) return;
  throw new InvalidValue(
    `container ${container.name} mounts the volume ${parent.name} read-only at ${parent.mountPath}, so the folder ` +
      `${credential.mountPath} cannot be made in it: ${fix(credential)}`,
  );
}

function canHoldMountPoint(
  spec: V1PodSpec,
  parent: V1VolumeMount,
  volume: V1Volume | undefined,
  credential: Credential,
): boolean {
  const { configMap, secret, downwardAPI, projected, image, ...sources } = volume ?? {};
  // These are always read-only, but the kubelet makes the mount points that it finds by comparing the paths as text.
  if (configMap || secret || downwardAPI || projected) {
    return (
      !parent.subPath && !parent.subPathExpr && credential.mountPath.startsWith(posix.join('/', parent.mountPath, '/'))
    );
  }
  const sourceIsReadOnly =
    image || Object.values(sources).some((source) => (source as { readOnly?: boolean })?.readOnly);
  if (sourceIsReadOnly) return false;
  // An init container that has the volume writable in the same place gets our mount first, which makes the folder.
  const makesIt = ({ name, volumeMounts }: V1Container): boolean =>
    (credential.options.containers?.includes(name) ?? true) &&
    (volumeMounts ?? []).some(
      (mount) =>
        !mount.readOnly &&
        mount.name === parent.name &&
        mount.mountPath === parent.mountPath &&
        mount.subPath === parent.subPath,
    );
  return !parent.readOnly || (spec.initContainers ?? []).some(makesIt);
}

function fix({ name }: Credential): string {
  return `choose another folder with ${annotationKey(name, 'mount-path')}, or leave the container out of ${annotationKey(name, 'containers')}`;
}

function folderAt(path: string): Folder {
  return { path, real: resolved(path) };
}

/** In most images /var/run is a link to /run. */
function resolved(path: string): string {
  const normal = posix.normalize(`/${path}/`);
  return normal.startsWith('/var/run/') ? normal.slice('/var'.length) : normal;
}
