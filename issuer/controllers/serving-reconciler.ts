/** podtls's own TLS: a CA that signs no workload, this replica's certificate, and the webhook's. */

import { createPrivateKey, type X509Certificate } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { CaStatus } from '../../kube/resources.ts';
import { fromBase64, swapSecret } from '../../kube/secrets.ts';
import { ISSUER_SERVICE, SERVING_CA_SECRET, WEBHOOK_SECRET, WEBHOOK_SERVICE } from '../../shared/contract/names.ts';
import type { ServingPair } from '../../shared/process/serving.ts';
import { parseDuration } from '../../shared/values/duration.ts';
import { signLeaf } from '../../shared/x509/authority.ts';
import { bundlePem, parseCertificates, validityOf } from '../../shared/x509/certificate.ts';
import { chainProblem } from '../../shared/x509/chain.ts';
import { generateKey, privateKeyPem, publicKeyInfo } from '../../shared/x509/keys.ts';
import { type CaContext, type CurrentSigner, ManagedCa } from '../ca/managed/managed-ca.ts';
import { validityFrom } from '../ca/validity.ts';
import { domainsOf } from '../runtime/settings.ts';

export interface ServingListener {
  pairChanged(pair: ServingPair): void;
  trustChanged(): void;
}

export class ServingReconciler {
  /** This replica's certificate. Its key is never stored. */
  pair: ServingPair | undefined;
  /** The roots in PEM, or empty while they are not known. */
  bundle = '';
  readonly #context: CaContext;
  readonly #listener: ServingListener;
  readonly #ca: ManagedCa;
  #problem: string | undefined;
  #status: CaStatus | undefined;

  constructor(context: CaContext, listener: ServingListener) {
    this.#context = context;
    this.#listener = listener;
    this.#ca = new ManagedCa(context, SERVING_CA_SECRET, 'serving');
  }

  get status(): CaStatus | undefined {
    return this.#status;
  }

  /** Returns the time at which it should run again. */
  async reconcile(): Promise<number | undefined> {
    const { own, settings, log, replicaProblems } = this.#context;
    const {
      roots = [],
      status,
      problem,
      requeueAt,
    } = await this.#ca.reconcile({
      lifetimeSeconds: parseDuration(settings.servingCA.lifetime),
      maxLeafSeconds: parseDuration(settings.servingCA.leafLifetime),
      annotations: own.secret(SERVING_CA_SECRET)?.metadata?.annotations,
    });
    if (problem && problem.message !== this.#problem) log.error({ reason: problem.reason }, problem.message);
    this.#problem = problem?.message;
    replicaProblems.set('ServingCA', '', this.#problem);
    // The serving CA has no class whose status could show this problem.
    if (status && !isDeepStrictEqual(status, this.#status)) log.info(status, 'serving CA stage');
    this.#status = status;
    if (bundlePem(roots) !== this.bundle) {
      this.bundle = bundlePem(roots);
      this.#listener.trustChanged();
    }
    const signer = this.#ca.signer();
    if (!signer) return requeueAt;
    return Math.min(
      requeueAt ?? Infinity,
      await this.#keepOwnPair(signer, roots),
      await this.#keepWebhookPair(signer, roots),
    );
  }

  async #keepOwnPair(signer: CurrentSigner, roots: X509Certificate[]): Promise<number> {
    const due = this.pair ? this.#renewalTime(ISSUER_SERVICE, this.pair, signer, roots) : 0;
    if (due > this.#context.clock.now()) return due;
    this.pair = await this.#issue(ISSUER_SERVICE, signer);
    this.#listener.pairChanged(this.pair);
    return this.#renewalTime(ISSUER_SERVICE, this.pair, signer, roots);
  }

  async #keepWebhookPair(signer: CurrentSigner, roots: X509Certificate[]): Promise<number> {
    const { own, cluster, settings, clock } = this.#context;
    const secret = own.secret(WEBHOOK_SECRET);
    const stored = { cert: fromBase64(secret?.data?.['tls.crt']), key: fromBase64(secret?.data?.['tls.key']) };
    const due = this.#renewalTime(WEBHOOK_SERVICE, stored, signer, roots);
    if (due > clock.now()) return due;
    const { cert, key } = await this.#issue(WEBHOOK_SERVICE, signer);
    const ref = { namespace: settings.namespace, name: WEBHOOK_SECRET };
    await swapSecret(cluster, ref, secret, { 'tls.crt': cert, 'tls.key': key }, 'kubernetes.io/tls');
    return Infinity;
  }

  /**
   * The certificate is renewed with half of its lifetime left, since the kubelet takes a minute or more to bring a
   * Secret to the webhook.
   */
  #renewalTime(service: string, { cert, key }: ServingPair, signer: CurrentSigner, roots: X509Certificate[]): number {
    try {
      const [leaf] = parseCertificates(cert);
      if (!leaf?.checkPrivateKey(createPrivateKey(key)) || chainProblem([leaf], roots, this.#context.clock.now()))
        return 0;
      // A backup may have been restored into another namespace.
      if (!leaf.checkHost(`${service}.${this.#context.settings.namespace}.svc`)) return 0;
      const { notAfter } = validityOf(leaf);
      // A certificate that expires with its signer cannot get longer until the signer changes.
      return notAfter === signer.notAfter ? notAfter : notAfter - signer.longestLeafMs / 2;
    } catch {
      return 0;
    }
  }

  async #issue(service: string, signer: CurrentSigner): Promise<ServingPair> {
    const { settings, clock } = this.#context;
    const { publicKey, privateKey } = await generateKey('ecdsa-p256');
    const name = `${service}.${settings.namespace}.svc`;
    const { pem } = signLeaf(signer.authority, {
      identity: { commonName: service, dnsNames: [name, `${name}.${domainsOf(settings).cluster}`], ips: [], uris: [] },
      usages: ['server'],
      publicKeyInfo: publicKeyInfo(publicKey),
      keyType: publicKey.asymmetricKeyType,
      ...validityFrom(clock.now(), signer.longestLeafMs, signer.notAfter),
    });
    return { cert: pem, key: privateKeyPem(privateKey) };
  }
}
