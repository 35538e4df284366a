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
  /** The sidecar's user, if only a preset says that the app has it. */
  assumedUser?: number;
}

const IMAGE_USER = 65_532;

/** `imposed` is the sidecar's security context, if another webhook or the user has changed it. */
export function chooseIdentity(
  spec: V1PodSpec,
  containers: V1Container[],
  request: PodRequest,
  imposed?: V1SecurityContext,
): SidecarIdentity {
  const statedUser = request.options['run-as-user'] ?? sharedNonRootUser(spec, containers);
  const { user: appUser, isAssumed } = statedUser === undefined ? presetUser(spec, request) : { user: statedUser };
  const signalling = request.credentials.find(({ options }) => methodOf(options.reload).signalsProcess);
  if (signalling && appUser === undefined) {
    throw new InvalidValue(
      `annotation ${sourceOf(signalling, 'reload')} sends a signal, which needs the user ID of its target: ` +
        'give every container the same non-root runAsUser, or set podtls.io/run-as-user to the user that the process has once it runs ("0" only if it stays root)',
    );
  }
  // With no UID of its own the sidecar takes the pod's, the platform's or the image's. It must not inherit root.
  const runAsUser = appUser ?? (spec.securityContext?.runAsUser === 0 ? IMAGE_USER : undefined);
  const actualUser = imposed ? (imposed.runAsUser ?? spec.securityContext?.runAsUser) : runAsUser;
  // OpenShift's anyuid refuses any seccomp profile, and Pod Security `restricted` demands one, so we follow the pod.
  const usesSeccomp = [spec, ...containers].some(({ securityContext }) => securityContext?.seccompProfile);
  // An image may have another user than its preset assumes, and an app that starts as root may become anyone.
  const isReaderKnown = Boolean(appUser) && !isAssumed && appUser === actualUser;
  return {
    keyMode: isReaderKnown ? 0o600 : sharedKeyMode(spec, containers),
    assumedUser: isAssumed ? appUser : undefined,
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

/** As in a Secret volume, unless every container is sure to keep the fsGroup. A process that drops root loses its groups. */
function sharedKeyMode({ securityContext: pod }: V1PodSpec, containers: V1Container[]): number {
  const staysInGroup = ({ securityContext }: V1Container): boolean => {
    const { runAsUser, runAsNonRoot } = { ...pod, ...securityContext };
    return Boolean(runAsUser || runAsNonRoot);
  };
  return pod?.fsGroup !== undefined && containers.every(staysInGroup) ? 0o640 : 0o644;
}

/** For a preset that needs the app's user: the one that its container states, or else that of the stock image. */
function presetUser(spec: V1PodSpec, { credentials }: PodRequest): { user?: number; isAssumed?: boolean } {
  for (const credential of credentials) {
    const { imageUser, options } = credential;
    if (imageUser === undefined) continue;
    const stated = { ...spec.securityContext, ...appContainerOf(spec, credential)?.securityContext };
    // A stock image that is started as root changes to its own user.
    const user = stated.runAsUser || imageUser;
    // The sidecar runs as root only if it has to send a signal to an app that is root.
    if (user !== 0 || (methodOf(options.reload).signalsProcess && !stated.runAsNonRoot))
      return { user, isAssumed: !stated.runAsUser };
  }
  return {};
}

function sharedNonRootUser(spec: V1PodSpec, containers: V1Container[]): number | undefined {
  const [first, ...rest] = containers.map((each) => each.securityContext?.runAsUser ?? spec.securityContext?.runAsUser);
  return first !== 0 && rest.every((user) => user === first) ? first : undefined;
}
