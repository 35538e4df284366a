/** Checks a token with the cluster's public keys, at no cost to the API server. */
import { errors, jwtVerify } from 'jose';
import { TOKEN_AUDIENCE } from '../../../shared/contract/names.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { boundCaller, type Verdict, wrongAudience } from './caller.ts';
import { ALGORITHMS, isUndecided, type KeySet } from './key-set.ts';
import type { SigningKeys } from './signing-keys.ts';

type Bound = { name?: string; uid?: string };

interface Claims {
  'kubernetes.io'?: { namespace?: string; serviceaccount?: Bound; pod?: Bound; node?: Bound };
}

/** The API server allows the same clock skew. */
const CLOCK_TOLERANCE_SECONDS = 60;

/** The refusal of a token that names a key which the cluster does not publish. */
export class UnknownKey extends Refusal {}

/** Returns undefined for a token that only the API server can verify. Throws a Refusal. */
export async function verifyToken(token: string, keys: SigningKeys, now: number): Promise<Verdict | undefined> {
  try {
    return await verifyWith(await keys.current(), token, now).catch(async (error) => {
      if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
      return verifyWith(await keys.refetched(), token, now);
    });
  } catch (error) {
    if (error instanceof Refusal) throw error;
    if (isUndecided(error)) return undefined;
    if (error instanceof errors.JWTClaimValidationFailed && error.claim === 'aud') throw wrongAudience();
    const Kind = error instanceof errors.JWKSNoMatchingKey ? UnknownKey : Refusal;
    throw new Kind('TokenInvalid', `the token ${problemOf(error)}`);
  }
}

async function verifyWith(keySet: KeySet | undefined, token: string, now: number): Promise<Verdict | undefined> {
  if (!keySet) return undefined;
  const { payload } = await jwtVerify<Claims>(token, keySet.keyFor, {
    algorithms: ALGORITHMS,
    audience: TOKEN_AUDIENCE,
    requiredClaims: ['exp'],
    currentDate: new Date(now),
    clockTolerance: CLOCK_TOLERANCE_SECONDS,
  });
  // A cluster that is changing its issuer's name accepts several, and publishes only one.
  if (payload.iss !== keySet.issuer) return undefined;
  const { namespace, serviceaccount, pod, node } = payload['kubernetes.io'] ?? {};
  const caller = boundCaller({
    namespace,
    serviceAccount: serviceaccount?.name,
    serviceAccountUid: serviceaccount?.uid,
    podName: pod?.name,
    podUid: pod?.uid,
    nodeName: node?.name,
  });
  return { caller, until: (payload.exp ?? 0) * 1000 };
}

/** Describes the error in our own words, since the library's message can quote the token. */
function problemOf(error: unknown): string {
  if (error instanceof errors.JWTExpired) return "has expired: check the node's kubelet, which renews it";
  if (error instanceof errors.JWTClaimValidationFailed && error.claim === 'nbf')
    return "is not valid yet: check the clock of the issuer's node";
  return 'is malformed, or this cluster has not signed it';
}
