/** The container that runs a credential's reload command: a copy of the app's, with a shell in place of the app. */
import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { V1Container, V1EnvVar, V1PodSpec, V1ResourceRequirements, V1VolumeMount } from '@kubernetes/client-node';
import { annotationKey, type Credential } from '../../shared/annotations/credential.ts';
import { reloadCommandOf } from '../../shared/annotations/reload.ts';
import { FILES_VOLUME, FURTHER_FILES_PREFIX } from '../../shared/contract/injected-pod.ts';
import { SIDECAR_NAME } from '../../shared/contract/names.ts';
import { RUNNER_SCRIPT, runnerName, STOPPING_SCRIPT } from '../../shared/contract/reload-command.ts';
import { type FileName, fileNameOf } from '../../shared/contract/sidecar-config.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { contains, isReloadContainer } from '../reinjection/earlier-injection.ts';
import { fitResources } from '../resources/fit-to-limits.ts';
import { findResourceProblem } from '../resources/problems.ts';
import { chooseResources } from '../resources/sidecar-resources.ts';
import type { InjectionContext, ResourceDefaults } from '../settings.ts';
import { type Operation, patchedSpec } from './patch.ts';
import { appContainerOf, type Pod } from './pod.ts';
import { reloadDirectoryOf, reloadMounts } from './reload-volume.ts';
import { checkCopySize } from './size-limits.ts';

/** The shell is idle, but a command such as mongosh needs room while it runs. */
const RESOURCES: ResourceDefaults = {
  requests: { cpu: '1m', memory: '8Mi' },
  limits: { cpu: '500m', memory: '256Mi' },
  guaranteedCpu: '200m',
};

const PATH_VARIABLES: Record<string, FileName> = {
  PODTLS_CERT: 'tls.crt',
  PODTLS_KEY: 'tls.key',
  PODTLS_CA: 'ca.crt',
  PODTLS_COMBINED: 'tls-combined.pem',
};

/**
 * The operations that follow `patch`, which has given the app its mounts. Reload containers come last among the
 * init containers, since the others may prepare what the app mounts.
 * `isKept` says that the pod has come back with the same annotations.
 */
export function placeReloadContainers(
  pod: Pod,
  patch: Operation[],
  credentials: Credential[],
  context: InjectionContext,
  isKept: boolean,
): Operation[] {
  if (!credentials.some(reloadDirectoryOf) && !pod.spec.initContainers?.some(isReloadContainer)) return [];
  const spec = patchedSpec(pod.spec, patch);
  const all = spec.initContainers ?? [];
  const plain = { ...spec, initContainers: all.filter((each) => !isReloadContainer(each)) };

  const reloadContainers: V1Container[] = [];
  for (const credential of credentials) {
    const command = reloadCommandOf(credential.options.reload);
    if (command === undefined) continue;
    const wanted = buildReloadContainer(credential, command, chooseApp(plain, credential));
    checkCopySize(wanted);
    const found = all.find((each) => isReloadContainer(each) && each.name === wanted.name);
    // Another webhook may have changed the requests and limits, and its values stay.
    const resources = (isKept && found?.resources) || resourcesFor(wanted, plain, reloadContainers, context);
    reloadContainers.push(found && isKept && isCurrent(found, wanted) ? found : { ...wanted, resources });
  }
  const outdated = all.flatMap((each, index) =>
    isReloadContainer(each) && !reloadContainers.includes(each) ? index : [],
  );
  return [
    ...outdated.reverse().map((index): Operation => ({ op: 'remove', path: `/spec/initContainers/${index}` })),
    ...reloadContainers
      .filter((each) => !all.includes(each))
      .map((value): Operation => ({ op: 'add', path: '/spec/initContainers/-', value })),
  ];
}

function chooseApp(spec: V1PodSpec, credential: Credential): V1Container {
  const theirs = containersOfUser(spec);
  const names = theirs.map(({ name }) => name);
  const name = runnerName(credential.name);
  if (names.includes(name))
    throw new InvalidValue(`container ${name} has the name that podtls needs for the reload command: rename it`);
  const stated = credential.options['reload-container'];
  const app = stated ? theirs.find((each) => each.name === stated) : appContainerOf(spec, credential);
  if (app) return app;
  throw new InvalidValue(
    `annotation ${annotationKey(credential.name, 'reload-container')} names "${stated}", but the containers are ${names.join(', ')}`,
  );
}

function containersOfUser({ containers, initContainers = [] }: V1PodSpec): V1Container[] {
  return [...containers, ...initContainers.filter(({ name }) => name !== SIDECAR_NAME)];
}

function buildReloadContainer(credential: Credential, command: string, app: V1Container): V1Container {
  const { image, imagePullPolicy, envFrom, workingDir, volumeDevices, securityContext } = app;
  const { mountPath, options } = credential;
  const name = runnerName(credential.name);
  const directory = reloadDirectoryOf(credential) ?? '';
  const paths = Object.entries(PATH_VARIABLES).map(([variable, file]) => ({
    name: variable,
    value: literal(posix.join(mountPath, fileNameOf({ fileNames: options['file-names'] }, file))),
  }));
  const port = options['verify-port']?.[0]?.port;
  const ours = [...paths, ...(port ? [{ name: 'PODTLS_VERIFY_PORT', value: `${port}` }] : [])];
  const theirs = (app.env ?? []).filter((each) => !ours.some((variable) => variable.name === each.name));
  return {
    name,
    image,
    imagePullPolicy,
    restartPolicy: 'Always',
    command: ['sh', '-c', RUNNER_SCRIPT, name, directory, command].map(literal),
    lifecycle: { preStop: { exec: { command: ['sh', '-c', STOPPING_SCRIPT, name, directory] } } },
    env: [...ours, ...theirs.map((variable) => referringToApp(variable, app))],
    envFrom,
    workingDir,
    volumeMounts: [...(app.volumeMounts ?? []).map(unnoticed), ...reloadMounts(credential)],
    volumeDevices,
    securityContext,
    terminationMessagePolicy: 'FallbackToLogsOnError',
  };
}

/** A read through a read-only mount leaves no access time, so the command's reads are not taken for the app's. */
function unnoticed(mount: V1VolumeMount): V1VolumeMount {
  return mount.name === FILES_VOLUME || mount.name.startsWith(FURTHER_FILES_PREFIX)
    ? { ...mount, readOnly: true }
    : mount;
}

/** The kubelet expands `$(NAME)`, and turns `$$` into `$`. */
function literal(text: string): string {
  return text.replaceAll('$', '$$$$');
}

/** A `resourceFieldRef` that names no container would give the reload container's resources in place of the app's. */
function referringToApp(variable: V1EnvVar, { name }: V1Container): V1EnvVar {
  const ref = variable.valueFrom?.resourceFieldRef;
  return ref
    ? { ...variable, valueFrom: { resourceFieldRef: { ...ref, containerName: ref.containerName || name } } }
    : variable;
}

function resourcesFor(
  reloadContainer: V1Container,
  plain: V1PodSpec,
  reloadContainers: V1Container[],
  { limitRanges = [], quotas }: InjectionContext,
): V1ResourceRequirements {
  const usual = chooseResources(plain, containersOfUser(plain), {}, RESOURCES);
  const pod = { ...plain, initContainers: [...(plain.initContainers ?? []), ...reloadContainers] };
  const resources = fitResources(usual, { pod, options: {}, defaults: RESOURCES, limitRanges });
  const sidecar = { ...reloadContainer, resources };
  const injected = { ...pod, initContainers: [...pod.initContainers, sidecar] };
  const problem = findResourceProblem({ plain: pod, injected, sidecar }, { limitRanges, quotas });
  if (problem) throw new InvalidValue(problem);
  return resources;
}

/** Whether `found` is `wanted`, but for what the API server's defaults and other webhooks add. */
function isCurrent(
  found: V1Container,
  { command, image, workingDir, securityContext, ...wanted }: V1Container,
): boolean {
  // By key, since a pod may have so many variables that comparing each pair would take minutes.
  const hasAll = <T>(key: (item: T) => unknown, whole: T[] = [], part: T[] = []): boolean => {
    const byKey = (items: T[]) => new Map(items.map((item) => [key(item), item]));
    const present = byKey(whole);
    return [...byKey(part)].every(([id, item]) => contains(present.get(id), item));
  };
  return (
    `${found.command}` === `${command}` &&
    contains(found, { image, workingDir }) &&
    Object.entries(securityContext ?? {}).every(([field, value]) =>
      isDeepStrictEqual(Reflect.get(found.securityContext ?? {}, field), value),
    ) &&
    hasAll(({ name }) => name, found.env, wanted.env) &&
    hasAll((source) => JSON.stringify(source), found.envFrom, wanted.envFrom) &&
    hasAll(({ mountPath }) => mountPath, found.volumeMounts, wanted.volumeMounts)
  );
}
