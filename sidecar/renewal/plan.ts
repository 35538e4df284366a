/** From an offer and what the pod holds, to what it should hold next. */
import { createPrivateKey } from 'node:crypto';
import type { Delivery, Offer } from '../../shared/contract/protocol.ts';
import { parseCertificates, validityOf } from '../../shared/x509/certificate.ts';
import { chainProblem, datesProblem } from '../../shared/x509/chain.ts';
import { type CertificatesGrant, type Fetcher, obtainCertificates, revisionOf, usablePairs } from './certificates.ts';
import type { Material } from './material.ts';

export interface Plan {
  /** Whether it takes the protocol's second step. */
  fetches: boolean;
  carryOut(fetcher: Fetcher): Promise<Material>;
}

/** Undefined if the held material is just what is offered. */
export function planFor(offer: Offer, held: Material | undefined, now: number): Plan | undefined {
  const { grant, trust } = offer;
  const revision = revisionOf(grant);
  switch (grant.kind) {
    case 'certificates':
      return planCertificates(grant, offer, held, now);
    case 'trust':
      if (held?.revision === revision && held.trust === trust) return undefined;
      return { fetches: false, carryOut: async () => ({ revision, trust, pairs: [] }) };
    case 'keyPair':
    case 'keytab':
      if (held?.revision === revision) return undefined;
      return { fetches: true, carryOut: async (fetcher) => acceptDelivery(await fetcher.fetch(), fetcher.clock.now()) };
    default:
      throw new Error('the class offers a kind of credential that is newer than this sidecar: recreate the pod');
  }
}

function planCertificates(
  grant: CertificatesGrant,
  offer: Offer,
  held: Material | undefined,
  now: number,
): Plan | undefined {
  // To remove the annotation asks for nothing.
  const { trust, renewRequest = held?.renewRequest } = offer;
  const usable = usablePairs(grant, trust, renewRequest === held?.renewRequest ? held : undefined, now);
  const missing = grant.subjects.filter(({ host }) => !usable.has(host));
  if (missing.length === 0 && usable.size === held?.pairs.length && trust === held.trust) return undefined;
  return {
    fetches: missing.length > 0,
    async carryOut(fetcher) {
      const fresh = await obtainCertificates(grant, missing, trust, fetcher);
      return { revision: revisionOf(grant), trust, pairs: [...usable.values(), ...fresh], renewRequest };
    },
  };
}

function acceptDelivery(delivery: Delivery, now: number): Material {
  if (delivery.kind === 'certificates') throw new Error('the class changed its source while we asked');
  const { revision } = delivery;
  if (delivery.kind === 'keytab') {
    return { revision, trust: '', pairs: [], kerberos: { keytab: delivery.keytab, krb5Conf: delivery.krb5Conf } };
  }
  const { key, trust } = delivery;
  const chain = parseCertificates(delivery.chain);
  const [leaf] = chain;
  if (!leaf?.checkPrivateKey(createPrivateKey(key))) throw new Error("the Secret's certificate does not match its key");
  const problem = trust ? chainProblem(chain, parseCertificates(trust), now) : datesProblem(leaf, now);
  if (problem) throw new Error(`the Secret's certificate was not published: ${problem}`);
  return {
    revision,
    trust,
    pairs: [{ key, chain: delivery.chain, receivedAt: now, notAfter: validityOf(leaf).notAfter }],
  };
}
