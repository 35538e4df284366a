/** The container that we inject, with the pod's request frozen into its environment. */

import type { V1Container, V1EnvVar, V1Probe } from '@kubernetes/client-node';
import { type Credential, defaultMountPath } from '../../shared/annotations/credential.ts';
import type { PodRequest } from '../../shared/annotations/parse.ts';
import { filesVolumeName } from '../../shared/contract/injected-pod.ts';
import {
  ISSUER_ADDRESS_KEY,
  ISSUER_CA_KEY,
  ISSUER_PORT,
  ISSUER_SERVICE,
  SIDECAR_NAME,
} from '../../shared/contract/names.ts';
import { TERMINATION_MESSAGE_FILE } from '../../shared/contract/once.ts';
import {
  CONFIG_ENV,
  type CredentialConfig,
  POD_IPS_ENV,
  PROBE_SCRIPT,
  type SidecarConfig,
} from '../../shared/contract/sidecar-config.ts';
import type { InjectionContext } from '../settings.ts';
import type { Observation } from './observation.ts';
import { reloadDirectoryOf, reloadMounts } from './reload-volume.ts';
import type { SidecarIdentity } from './security-context.ts';
import type { Choices } from './sidecar-choices.ts';
import { ISSUER_VOLUME, STATE_VOLUME, TOKEN_FILE } from './volumes.ts';

/** Lists the containers that the sidecar's user and resources were chosen for. */
export const CONTAINERS_ENV = 'PODTLS_CONTAINERS';

const NODE = '/nodejs/bin/node';
/** The sidecar collects garbage after each renewal, and an idle process gains nothing from a large heap. */
const NODE_FLAGS = ['--expose-gc', '--optimize-for-size'];
/** Compiled code takes memory for good, and only a proxy or a fleet's certificates run often enough to repay it. */
const NO_COMPILER_FLAGS = ['--no-opt', '--no-maglev', '--no-sparkplug'];
/** A postStart hook would hold back the pod's status, and with it the IPs that the certificate waits for. */
const START_GATE: V1Probe = {
  exec: { command: [NODE, PROBE_SCRIPT] },
  periodSeconds: 1,
  timeoutSeconds: 30,
  failureThreshold: 1_000_000_000,
};
const ISSUER_DIRECTORY = '/podtls/issuer';
const STATE_DIRECTORY = '/podtls/state';

/** It lacks the stamp, and the variable that lists the pod's containers. */
export function buildSidecar(request: PodRequest, choices: Choices, settings: InjectionContext): V1Container {
  const config = buildConfig(request, choices, settings);
  const stays = !config.once;
  const isBusy = config.credentials.some(({ proxy, request }) => proxy || request.hosts);
  return {
    name: SIDECAR_NAME,
    image: settings.image,
    imagePullPolicy: settings.imagePullPolicy,
    restartPolicy: stays ? 'Always' : undefined,
    command: [NODE, ...NODE_FLAGS, ...(isBusy ? [] : NO_COMPILER_FLAGS), '/app/sidecar.cjs'],
    env: [
      // The kubelet would expand $(NAME) in a user's text.
      { name: CONFIG_ENV, value: JSON.stringify(config).replaceAll('$', '\\u0024') },
      { name: POD_IPS_ENV, valueFrom: { fieldRef: { fieldPath: 'status.podIPs' } } },
      ...request.credentials.flatMap(passwordVariable),
    ],
    ports: config.metricsPort ? [{ name: 'podtls-metrics', containerPort: config.metricsPort }] : undefined,
    startupProbe: stays ? START_GATE : undefined,
    resources: choices.resources,
    securityContext: choices.identity.securityContext,
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [
      ...request.credentials.map((credential) => ({
        name: filesVolumeName(credential),
        mountPath: defaultMountPath(credential.name),
      })),
      ...request.credentials.flatMap(reloadMounts),
      { name: STATE_VOLUME, mountPath: STATE_DIRECTORY },
      { name: ISSUER_VOLUME, mountPath: ISSUER_DIRECTORY, readOnly: true },
    ],
  };
}

export function containersVariable(containers: V1Container[]): V1EnvVar {
  return { name: CONTAINERS_ENV, value: containers.map(({ name }) => name).join(',') };
}

function buildConfig(request: PodRequest, choices: Choices, settings: InjectionContext): SidecarConfig {
  return {
    issuer: {
      host: `${ISSUER_SERVICE}.${settings.namespace}.svc`,
      port: ISSUER_PORT,
      caFile: `${ISSUER_DIRECTORY}/${ISSUER_CA_KEY}`,
      tokenFile: `${ISSUER_DIRECTORY}/${TOKEN_FILE}`,
      addressFile: `${ISSUER_DIRECTORY}/${ISSUER_ADDRESS_KEY}`,
      address: settings.issuerAddress,
      roots: settings.issuerRoots,
    },
    stateDirectory: STATE_DIRECTORY,
    metricsPort: choices.metricsPort,
    once: request.options.mode === 'once' ? { messageFile: TERMINATION_MESSAGE_FILE } : undefined,
    credentials: request.credentials.map((credential, index) => ({
      ...credentialConfig(credential, choices.identity, choices.observations[index]),
      ...choices.proxies[index],
    })),
  };
}

function credentialConfig(
  credential: Credential,
  identity: SidecarIdentity,
  observation: Observation = {},
): CredentialConfig {
  const { options } = credential;
  // Behind a writable mount, only its mode keeps a file from being overwritten by accident.
  const keyMode = options['key-mode'] ?? (observation.writableMounts ? identity.keyMode & ~0o222 : identity.keyMode);
  return {
    ...observation,
    request: credential.request,
    directory: defaultMountPath(credential.name),
    keyType: options['key-type'],
    keyMode,
    assumedUser: keyMode & 0o004 || options['trust-only'] ? undefined : identity.assumedUser,
    formats: options.format,
    systemTrust: options['system-trust'] || undefined,
    mountPath: options['system-trust'] ? credential.mountPath : undefined,
    layout: options.layout,
    fileNames: options['file-names'],
    passwordEnv: passwordVariable(credential)[0]?.name,
    keyAlias: options['pkcs12-alias'],
    reload: options.reload,
    runnerDirectory: reloadDirectoryOf(credential),
    verifyGraceSeconds: options['verify-grace'],
    preset: credential.preset,
    onTrustChange: credential.onTrustChange,
    isTrustChangeStated: options['on-trust-change'] && true,
  };
}

function passwordVariable({ name, options }: Credential): V1EnvVar[] {
  const secretKeyRef = options['pkcs12-password-secret'];
  if (!secretKeyRef) return [];
  return [{ name: `PODTLS_PASSWORD_${name.toUpperCase().replaceAll('-', '_')}`, valueFrom: { secretKeyRef } }];
}
