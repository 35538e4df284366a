/** The client certificates of a trust check. They have the pod's own names, and never leave the sidecar's memory. */

import type { KeyPairKeyObjectResult } from 'node:crypto';
import { X509Certificate } from 'node:crypto';
import { createRoot, openAuthority, signLeaf } from '../../../shared/x509/authority.ts';
import { chainExpiry, parseCertificates, rootId } from '../../../shared/x509/certificate.ts';
import { chainProblem } from '../../../shared/x509/chain.ts';
import { createCsr } from '../../../shared/x509/csr.ts';
import { generateKey, privateKeyPem, publicKeyInfo } from '../../../shared/x509/keys.ts';
import type { Identity } from '../../../shared/x509/profile.ts';
import type { Context } from '../../context.ts';
import type { ClientIdentity } from '../handshake.ts';

/** A certificate with less time left than this could expire during a check. */
const MIN_LEFT_MS = 5000;
const HOUR_MS = 3_600_000;

export class CheckCertificates {
  readonly #context: Context;
  readonly #keys: Promise<KeyPairKeyObjectResult>;
  readonly #issued = new Map<string, { client: ClientIdentity; notAfter: number }>();

  constructor(context: Context) {
    this.#context = context;
    this.#keys = generateKey(context.config.keyType);
  }

  async from(probeRoot: string, identity: Identity, trust: string, signal: AbortSignal): Promise<ClientIdentity> {
    const { issuer, config, podIPs, clock } = this.#context;
    const known = this.#issued.get(probeRoot);
    if (known && known.notAfter - clock.now() > MIN_LEFT_MS) return known.client;

    const keys = await this.#keys;
    // The issuer would refuse a proxy a certificate that is for clients alone.
    const request = { ...config.request, usages: ['client' as const], proxy: undefined, probeRoot };
    const csrs = [{ csr: createCsr(keys, identity, request.usages) }];
    const delivery = await issuer.credential({ request, podIPs, renewal: true, csrs }, signal);
    const pem = delivery.kind === 'certificates' ? (delivery.chains[0] ?? '') : '';
    const chain = parseCertificates(pem);
    // A certificate from another root would prove nothing about this one.
    const roots = parseCertificates(trust).filter((root) => rootId(root) === probeRoot);
    const problem = chainProblem(chain, roots, clock.now());
    if (problem) throw new Error(`the issuer's certificate for the trust check is unusable: ${problem}`);
    const client = { key: privateKeyPem(keys.privateKey), chain: pem, identity };
    this.#issued.set(probeRoot, { client, notAfter: chainExpiry(chain) });
    return client;
  }

  /** The same names under a root that is made here, and that nobody trusts. */
  async stranger(identity: Identity): Promise<ClientIdentity> {
    const now = this.#context.clock.now();
    const validity = { notBefore: now - HOUR_MS, notAfter: now + HOUR_MS };
    const [keys, rootKeys] = await Promise.all([this.#keys, generateKey('ecdsa-p256')]);
    const root = new X509Certificate(createRoot(rootKeys, 'podtls check that should be rejected', validity));
    const { pem } = signLeaf(openAuthority(root, rootKeys.privateKey), {
      identity,
      usages: ['client'],
      publicKeyInfo: publicKeyInfo(keys.publicKey),
      keyType: keys.publicKey.asymmetricKeyType,
      ...validity,
    });
    return { key: privateKeyPem(keys.privateKey), chain: pem, identity };
  }
}
