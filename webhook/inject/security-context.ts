/** Which user the sidecar runs as, and so who can read the keys. */
import type { V1Container, V1PodSpec, V1SecurityContext } from '@kubernetes/client-node';
import { sourceOf } from '../../shared/annotations/credential.ts';
import type { PodRequest } from '../../shared/annotations/parse.ts';
import { methodOf } from '../../shared/annotations/reload.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { appContainerOf } from './pod.ts';

export interface SidecarIdentity {
  securityContext: V1SecurityContext;
  keyMode: number;
}

const IMAGE_USER = 65_532;

/** `imposed` is the sidecar's security context, if another webhook or the user has changed it. */
export function chooseIdentity(
  spec: V1PodSpec,
  containers: V1Container[],
  request: PodRequest,
  imposed?: V1SecurityContext,
): SidecarIdentity {
  const appUser = request.options['run-as-user'] ?? sharedNonRootUser(spec, containers) ?? presetUser(spec, request);
  const signalling = request.credentials.find(({ options }) => methodOf(options.reload).signalsProcess);
  if (signalling && appUser === undefined) {
    throw new InvalidValue(
      `annotation ${sourceOf(signalling, 'reload')} sends a signal, which needs the user ID of its target: ` +
        'give every container the same non-root runAsUser, or set podtls.io/run-as-user ("0" for a process that runs as root)',
    );
  }
  // With no UID of its own the sidecar takes the pod's, the platform's or the image's. It must not inherit root.
  const runAsUser = appUser ?? (spec.securityContext?.runAsUser === 0 ? IMAGE_USER : undefined);
  const sharedMode = spec.securityContext?.fsGroup === undefined ? 0o644 : 0o640;
  const actualUser = imposed ? (imposed.runAsUser ?? spec.securityContext?.runAsUser) : runAsUser;
  // OpenShift's anyuid refuses any seccomp profile, and Pod Security `restricted` demands one, so we follow the pod.
  const usesSeccomp = [spec, ...containers].some(({ securityContext }) => securityContext?.seccompProfile);
  return {
    keyMode: appUser !== undefined && appUser === actualUser ? 0o600 : sharedMode,
    securityContext: {
      runAsUser,
      runAsNonRoot: runAsUser !== 0,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
      seccompProfile: usesSeccomp ? { type: 'RuntimeDefault' } : undefined,
    },
  };
}

/** For a preset that needs the app's user: the one that its container states, or else that of the stock image. */
function presetUser(spec: V1PodSpec, { credentials }: PodRequest): number | undefined {
  for (const credential of credentials) {
    const { imageUser, options } = credential;
    if (imageUser === undefined) continue;
    const stated = { ...spec.securityContext, ...appContainerOf(spec, credential)?.securityContext };
    // A stock image that is started as root changes to its own user.
    const user = stated.runAsUser || imageUser;
    // The sidecar runs as root only if it has to send a signal to an app that is root.
    if (user !== 0 || (methodOf(options.reload).signalsProcess && !stated.runAsNonRoot)) return user;
  }
  return undefined;
}

function sharedNonRootUser(spec: V1PodSpec, containers: V1Container[]): number | undefined {
  const [first, ...rest] = containers.map((each) => each.securityContext?.runAsUser ?? spec.securityContext?.runAsUser);
  return first !== 0 && rest.every((user) => user === first) ? first : undefined;
}
