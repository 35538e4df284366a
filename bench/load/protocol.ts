/** The two steps, as a simulated pod takes them. */
import { type CredentialQuery, type Offer, type OfferCall, ROUTES } from '../../shared/contract/protocol.ts';
import { createCsr } from '../../shared/x509/csr.ts';
import { generateKey } from '../../shared/x509/keys.ts';
import { type Client, expecting } from './client.ts';
import type { Member } from './fleet.ts';

/** The issuer remembers nothing of a CSR, so using one again saves only the load generator's time. */
const csrs = new Map<string, string>();

function askOf({ ip, className = 'default' }: Member): CredentialQuery {
  return { request: { credential: 'default', class: className, names: ['pod', 'services'] }, podIPs: [ip] };
}

/** Undefined if the `known` offer still stands. */
export async function askOffer(
  client: Client,
  pod: Member,
  known?: string,
  waitSeconds = 0,
  ofApp: Partial<OfferCall> = {},
): Promise<Offer | undefined> {
  const answer = await client.post(
    ROUTES.offer,
    JSON.stringify({ ...askOf(pod), known, waitSeconds, ...ofApp }),
    pod.token,
  );
  return answer.status === 204 ? undefined : JSON.parse(expecting('"grant"', answer));
}

export async function csrFor(offer: Offer | undefined): Promise<string> {
  const subject = offer?.grant.kind === 'certificates' && offer.grant.subjects[0];
  if (!subject || offer.grant.kind !== 'certificates') throw new Error('expected the offer of a certificate');
  const key = JSON.stringify(subject);
  const csr = csrs.get(key) ?? createCsr(await generateKey('ecdsa-p256'), subject, offer.grant.usages);
  csrs.set(key, csr);
  return csr;
}

export function credentialBody(pod: Member, csr: string): string {
  return JSON.stringify({ ...askOf(pod), csrs: [{ csr }] });
}

/** Returns the answer's text. */
export async function askCertificate(client: Client, pod: Member, csr: string): Promise<string> {
  return expecting('BEGIN CERTIFICATE', await client.post(ROUTES.credential, credentialBody(pod, csr), pod.token));
}

export async function askCfssl(client: Client, csr: string): Promise<void> {
  expecting('BEGIN CERTIFICATE', await client.post('/api/v1/cfssl/sign', JSON.stringify({ certificate_request: csr })));
}
