/** `proxy-clients`: which clients get in, and for how long their connections may stay. */
import type { X509Certificate } from 'node:crypto';
import type { TLSSocket } from 'node:tls';
import type { ClientIdentityRules, ProxyClient } from '../../../shared/contract/proxy.ts';
import type { Clock } from '../../../shared/process/clock.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { parseCertificates, validityOf } from '../../../shared/x509/certificate.ts';
import { isIssuedBy, oneLine } from '../../../shared/x509/chain.ts';
import type { StateStore } from '../../files/state-store.ts';
import { LastingProblem } from '../lasting-problem.ts';
import { type Admitted, type ClientCheck, clientCheck, type Refused } from './clients.ts';

const RULES_FILE = 'proxy-client-rules';
/** How long a connection may outlive its client's certificate. With no such time, a connection that began just before a renewal would be short. */
const AFTER_EXPIRY_MS = 3_600_000;
/** A CA that goes this close to its expiry has run out, by the issuer's clock, and was not distrusted. */
const SKEW_MS = 5000;

interface Stay {
  signer: X509Certificate;
  until: number;
  end(reason: string): void;
}

export class Admission {
  readonly #allowed: ProxyClient[];
  readonly #state: StateStore;
  readonly #clock: Clock;
  readonly #stays = new Set<Stay>();
  #rules: string;
  #check: ClientCheck;
  #roots: X509Certificate[] = [];
  /** By the caller's namespace, so that one that gets in does not hide another that is refused. */
  readonly #problems = new Map<string, LastingProblem>();

  constructor(allowed: ProxyClient[], state: StateStore, clock: Clock) {
    this.#allowed = allowed;
    this.#state = state;
    this.#clock = clock;
    // Stored, so that clients are admitted after a restart while the issuer is down.
    this.#rules = state.read(RULES_FILE) ?? '';
    this.#check = clientCheck(allowed, this.#rules ? JSON.parse(this.#rules) : undefined);
  }

  get problem(): string | undefined {
    return [...this.#problems.values()].map(({ message }) => message).find(Boolean);
  }

  /** `end` is called when an admitted client's connection may no longer stay. */
  admit(client: TLSSocket, end: Stay['end']): Admitted | Refused {
    const leaf = client.getPeerX509Certificate();
    if (!leaf) return { refusal: 'the client sent no certificate' };
    const verdict = this.#judge(leaf);
    if (!client.authorized) return this.#unverified(`${client.authorizationError}`, verdict);
    if ('refusal' in verdict) {
      const why = `the class's commonName does not show their service account. Fix: add spiffe to the callers' podtls.io/names, or restore the default commonName`;
      if (verdict.unrecognised) this.#refusing(verdict.unrecognised, why);
      return verdict;
    }
    this.#problems.get(namespaceOf(verdict))?.worked();
    const stay = { signer: verdict.signer, until: validityOf(leaf).notAfter + AFTER_EXPIRY_MS, end };
    this.#stays.add(stay);
    client.once('close', () => this.#stays.delete(stay));
    return verdict;
  }

  /** The rules can change while the files stay the same. */
  useRules(rules: ClientIdentityRules | undefined): void {
    const text = rules ? JSON.stringify(rules) : '';
    if (text === this.#rules) return;
    this.#check = clientCheck(this.#allowed, rules);
    this.#problems.clear();
    const signers = parseCertificates(rules?.signers ?? '');
    if (rules) this.#endUnless((signer) => signers.some(({ raw }) => raw.equals(signer.raw)));
    this.#state.write(RULES_FILE, text);
    this.#rules = text;
  }

  /** `ownChain` has the CAs between an imported CA and its root. */
  useTrust(trust: string, ownChain: string): void {
    const roots = parseCertificates(trust);
    const dropped = this.#roots.filter((old) => !roots.some(({ raw }) => raw.equals(old.raw)));
    this.#roots = roots;
    if (dropped.every((root) => this.#hasRunOut(root))) return;
    const anchors = [...roots];
    for (const ca of parseCertificates(ownChain).reverse())
      if (anchors.some((anchor) => isIssuedBy(ca, anchor))) anchors.push(ca);
    this.#endUnless((signer) => anchors.some((each) => each.raw.equals(signer.raw) || isIssuedBy(signer, each)));
  }

  endOverdue(): void {
    const now = this.#clock.now();
    for (const { until, end } of this.#stays) if (now >= until) end("the client's certificate expired an hour ago");
  }

  #endUnless(isTrusted: (signer: X509Certificate) => boolean): void {
    const signers = new Set([...this.#stays].map(({ signer }) => signer));
    const distrusted = [...signers].filter((signer) => !isTrusted(signer) && !this.#hasRunOut(signer));
    for (const { signer, end } of this.#stays)
      if (distrusted.includes(signer)) end(`the client's CA ${oneLine(signer.subject)} is no longer trusted`);
  }

  #hasRunOut(ca: X509Certificate): boolean {
    return validityOf(ca).notAfter - SKEW_MS <= this.#clock.now();
  }

  #judge(leaf: X509Certificate): Admitted | Refused {
    try {
      return this.#check(leaf, this.#clock.now());
    } catch (error) {
      return { refusal: `the client's certificate cannot be read: ${messageOf(error)}` };
    }
  }

  #unverified(error: string, verdict: Admitted | Refused): Refused {
    if (error === 'INVALID_PURPOSE' && 'identity' in verdict) {
      const why = `their certificates lack the usage client. Fix: add it to the class's spec.usages, and to the callers' podtls.io/usages`;
      this.#refusing(namespaceOf(verdict), why);
    }
    return { refusal: `the client's certificate does not verify: ${error}` };
  }

  /** Only a listed namespace gets here, so a stranger cannot make the pod unhealthy. */
  #refusing(namespace: string, why: string): void {
    const problem = this.#problems.get(namespace) ?? new LastingProblem(this.#clock);
    this.#problems.set(namespace, problem);
    problem.failed(`callers from the namespace ${namespace} are refused, because ${why}`);
  }
}

function namespaceOf({ identity }: Admitted): string {
  return identity.slice(0, identity.indexOf('/'));
}
