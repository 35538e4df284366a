/** Service account tokens for the cluster in memory, in the API server's own form. */
import { generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import type { V1Pod, V1TokenReviewStatus } from '@kubernetes/client-node';
import type { TokenIssuer } from '../kube/cluster.ts';

const ISSUER = 'https://kubernetes.default.svc';
/** Tests move the clock by years. */
const NEVER = Date.parse('2200-01-01') / 1000;

export class MemoryTokens {
  readonly #kid = randomUUID();
  readonly #keys = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  readonly #reviews = new Map<string, V1TokenReviewStatus>();

  issuer(): TokenIssuer {
    const keys = [{ ...this.#keys.publicKey.export({ format: 'jwk' }), kid: this.#kid }];
    return { issuer: ISSUER, keys, ownToken: this.issue({}, { name: 'podtls-issuer' }, ISSUER) };
  }

  /** `claims` replace the usual ones. */
  issue(
    { metadata = {}, spec }: V1Pod,
    account: { name: string; uid?: string },
    audience: string,
    claims = {},
  ): string {
    const { namespace, name, uid } = metadata;
    const bound = { namespace, serviceaccount: account, pod: { name, uid }, node: { name: spec?.nodeName } };
    const username = `system:serviceaccount:${namespace}:${account.name}`;
    const signed = [
      { alg: 'ES256', kid: this.#kid },
      { iss: ISSUER, sub: username, aud: [audience], exp: NEVER, 'kubernetes.io': bound, ...claims },
    ]
      .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
      .join('.');
    const signature = sign('sha256', Buffer.from(signed), { key: this.#keys.privateKey, dsaEncoding: 'ieee-p1363' });
    const token = `${signed}.${signature.toString('base64url')}`;

    const extra = Object.entries({ 'pod-name': name, 'pod-uid': uid, 'node-name': spec?.nodeName }).flatMap(
      ([key, value]) => (value ? [[`authentication.kubernetes.io/${key}`, [value]]] : []),
    );
    const user = { username, uid: account.uid, extra: Object.fromEntries(extra) };
    this.#reviews.set(token, { authenticated: true, audiences: [audience], user });
    return token;
  }

  review(token: string, audience: string): V1TokenReviewStatus {
    const status = this.#reviews.get(token);
    if (!status) return { error: 'invalid bearer token' };
    return status.audiences?.includes(audience)
      ? status
      : { error: 'token audiences are invalid for the target audiences' };
  }
}
