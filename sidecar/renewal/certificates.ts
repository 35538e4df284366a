/** Gets certificates for keys that are born here, and checks each before it may be published. */

import type { X509Certificate } from 'node:crypto';
import { LIMITS } from '../../shared/contract/names.ts';
import {
  type CredentialCall,
  type Delivery,
  type Grant,
  MAX_SIGNER_SKEW_MS,
  type Subject,
} from '../../shared/contract/protocol.ts';
import type { Clock } from '../../shared/process/clock.ts';
import { bundlePem, chainExpiry, parseCertificates, validityOf } from '../../shared/x509/certificate.ts';
import { chainProblem, leafProblem } from '../../shared/x509/chain.ts';
import { createCsr } from '../../shared/x509/csr.ts';
import { generateKey, type KeyType, privateKeyPem } from '../../shared/x509/keys.ts';
import { listNames } from '../../shared/x509/profile.ts';
import { attributesOf, sameAttributes } from '../../shared/x509/subject.ts';
import { collectGarbage } from '../garbage.ts';
import type { KeyPair, Material } from './material.ts';
import { isPastHalfLife, nextRenewal, renewalTime } from './schedule.ts';

export type CertificatesGrant = Extract<Grant, { kind: 'certificates' }>;

export interface Fetcher {
  keyType: KeyType;
  clock: Clock;
  /** The protocol's second step. */
  fetch(csrs?: CredentialCall['csrs']): Promise<Delivery>;
}

export function revisionOf(grant: Grant): string {
  if (grant.kind === 'certificates') return `certificates:${grant.usages}`;
  return grant.kind === 'trust' ? 'trust' : grant.revision;
}

/** The held pairs that still serve, by host. The pod's own is under `undefined`. */
export function usablePairs(
  grant: CertificatesGrant,
  trust: string,
  held: Material | undefined,
  now: number,
): Map<string | undefined, KeyPair> {
  if (held?.revision !== revisionOf(grant)) return new Map();
  const subjects = new Map(grant.subjects.map((subject) => [subject.host, subject]));
  const renewing = now >= nextRenewal(held);
  const newRoots = trust === held.trust ? undefined : parseCertificates(trust);
  const usable = held.pairs.filter((pair) => {
    const subject = subjects.get(pair.host);
    const isDue = now >= (pair.renewAt ?? Infinity) || (renewing && isPastHalfLife(pair, now));
    if (!subject || !covers(pair, subject) || isDue) return false;
    return !newRoots || !chainProblem(parseCertificates(pair.chain), newRoots, now);
  });
  return new Map(usable.map((pair) => [pair.host, pair]));
}

export async function obtainCertificates(
  grant: CertificatesGrant,
  subjects: Subject[],
  trust: string,
  fetcher: Fetcher,
): Promise<KeyPair[]> {
  const roots = parseCertificates(trust);
  const pairs: KeyPair[] = [];
  for (let start = 0; start < subjects.length; start += LIMITS.csrsPerRequest) {
    const batch = subjects.slice(start, start + LIMITS.csrsPerRequest);
    pairs.push(...(await obtainBatch(grant, batch, roots, fetcher)));
    if (subjects.length > LIMITS.csrsPerRequest) collectGarbage();
  }
  return pairs;
}

async function obtainBatch(
  grant: CertificatesGrant,
  subjects: Subject[],
  roots: X509Certificate[],
  fetcher: Fetcher,
): Promise<KeyPair[]> {
  const { clock } = fetcher;
  const orders = await Promise.all(
    subjects.map(async (subject) => ({ subject, keys: await generateKey(fetcher.keyType) })),
  );
  const delivery = await fetcher.fetch(
    orders.map(({ subject, keys }) => ({ host: subject.host, csr: createCsr(keys, subject, grant.usages) })),
  );
  if (delivery.kind !== 'certificates') throw new Error('the class changed its source while we asked');

  const chains = delivery.chains.map(parseCertificates);
  const early = Math.max(...chains.flat().map((certificate) => validityOf(certificate).notBefore)) - clock.now();
  if (early > 0 && early <= MAX_SIGNER_SKEW_MS) await clock.sleep(early + 10);

  const receivedAt = clock.now();
  return orders.map(({ subject: { host, ...identity }, keys }, index) => {
    const chain = chains[index] ?? [];
    const [leaf] = chain;
    const problem = chainProblem(chain, roots, receivedAt) ?? (leaf && leafProblem(leaf, keys.publicKey, identity));
    if (problem || !leaf) {
      throw new Error(
        `the issuer's certificate was not published: ${problem}. If it is about dates, check this node's clock.`,
      );
    }
    const notAfter = chainExpiry(chain);
    const renewAt = renewalTime(receivedAt, notAfter);
    return {
      host,
      identity,
      key: privateKeyPem(keys.privateKey),
      chain: bundlePem(chain),
      receivedAt,
      notAfter,
      renewAt,
    };
  });
}

/** A pod keeps a lost name until its next renewal. An outside machine's entry is followed exactly. */
function covers({ identity }: KeyPair, subject: Subject): boolean {
  if (!identity || !sameAttributes(attributesOf(identity), attributesOf(subject))) return false;
  const [held, wanted] = [listNames(identity), listNames(subject)];
  return wanted.every((name) => held.includes(name)) && (subject.host === undefined || held.length === wanted.length);
}
