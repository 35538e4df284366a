/** The public keys that the API server publishes, and the check of a signature with them. */
import { compactVerify, createLocalJWKSet, decodeJwt, errors, type JWTVerifyGetKey } from 'jose';
import type { TokenIssuer } from '../../../kube/cluster.ts';

export const ALGORITHMS = ['RS256', 'ES256', 'ES384', 'ES512'];

export interface KeySet {
  issuer: string;
  keyIds: unknown[];
  keyFor: JWTVerifyGetKey;
}

export function keySetOf({ issuer, keys }: TokenIssuer): KeySet {
  // An API server publishes a key as often as its flags name it, and jose refuses a token that several keys match.
  const distinct: { kid?: string }[] = [...new Map(keys.map((key) => [JSON.stringify(key), key])).values()];
  return { issuer, keyIds: distinct.map(({ kid }) => kid), keyFor: createLocalJWKSet({ keys: distinct }) };
}

/** Whether the token has the signature of one of the keys, and their issuer's name. Its times and audience do not count. */
export async function hasSigned({ issuer, keyFor }: KeySet, token: string): Promise<boolean> {
  try {
    await compactVerify(token, keyFor, { algorithms: ALGORITHMS });
    return decodeJwt(token).iss === issuer;
  } catch {
    return false;
  }
}

/** Whether the check failed because of the keys, so that it says nothing about the token. */
export function isUndecided(error: unknown): boolean {
  // jose throws a TypeError for a key that it does not use, such as RSA of 1024 bits.
  return error instanceof errors.JWKSMultipleMatchingKeys || !(error instanceof errors.JOSEError);
}
