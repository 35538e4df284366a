/** Which Stackable Listener stands behind a pod's volume. It is worked out from the pod, since we may read no claim. */
import type { V1Pod } from '@kubernetes/client-node';
import { labelsFrom, type PackedLabels } from './labels.ts';

export interface Claim {
  volume: string;
  /** The name that its Listener has, if it is a listener volume and no claim outside the pod chooses another. */
  listener: string;
}

const NAME_ANNOTATION = 'listeners.stackable.tech/listener-name';
/** The operator gives a pod one such label for each Listener that it mounts, with the Listener's name. */
const MOUNTED_LABEL = 'listener.stackable.tech/mnt.';
/** Bounds what one pod can make the issuer keep. */
const MAX_CLAIMS = 32;
/** A longer name fits into no Secret's label. */
const MAX_NAME_LENGTH = 63;

export function claimsOf({ metadata, spec }: V1Pod): Claim[] | undefined {
  const claims = (spec?.volumes ?? []).flatMap(({ name: volume, ephemeral, persistentVolumeClaim }) => {
    const chosen = ephemeral?.volumeClaimTemplate?.metadata?.annotations?.[NAME_ANNOTATION];
    const listener = ephemeral ? (chosen ?? `${metadata?.name}-${volume}`) : persistentVolumeClaim?.claimName;
    return listener && listener.length <= MAX_NAME_LENGTH ? [{ volume, listener }] : [];
  });
  return claims.length > 0 ? claims.slice(0, MAX_CLAIMS) : undefined;
}

/** The volume's usual Listener, or else each mounted one that no other volume accounts for. */
export function listenerNamesOf(pod: { claims?: Claim[]; labels: PackedLabels }, volume: string): string[] {
  const { claims = [], labels } = pod;
  const usual = claims.find((claim) => claim.volume === volume)?.listener;
  const mounted: string[] = [];
  for (const [, name] of labelsFrom(labels, MOUNTED_LABEL)) if (mounted.push(name) === MAX_CLAIMS) break;
  if (usual && (mounted.length === 0 || mounted.includes(usual))) return [usual];
  return mounted.filter((name) => !claims.some(({ listener }) => listener === name));
}
