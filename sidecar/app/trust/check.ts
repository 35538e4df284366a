/** Asks the app whether it trusts the newest root, by connecting with a client certificate from that root. */
import type { ProbeRoots } from '../../../shared/contract/protocol.ts';
import type { VerifyPort } from '../../../shared/contract/sidecar-config.ts';
import type { Identity } from '../../../shared/x509/profile.ts';
import type { Context } from '../../context.ts';
import type { KeyPair } from '../../renewal/material.ts';
import type { ClientIdentity } from '../handshake.ts';
import { appAddresses, withApp } from '../handshake.ts';
import { PROTOCOLS } from '../start-tls.ts';
import { isAccepted } from './acceptance.ts';
import type { CheckCertificates } from './check-certificates.ts';

/** What the latest offer and files say. */
export interface CheckInput {
  roots: ProbeRoots | undefined;
  identity: Identity;
  trust: string;
  pair: KeyPair;
}

export type Finding =
  /** It accepts the newest root, and rejects a stranger. */
  | 'trusted'
  /** It rejects the newest root, and accepts an older one. */
  | 'rejected'
  /** It accepts a stranger too, as nginx does, which refuses only in HTTP. */
  | 'acceptsAll'
  /** It does not answer, or rejects the older root too. */
  | 'unclear';

/** From the worst to the best. A port that accepts everyone says nothing against one that trusts the root. */
const PRECEDENCE: Finding[] = ['rejected', 'unclear', 'trusted', 'acceptsAll'];

export function isSettled(finding: Finding | undefined): boolean {
  return finding === 'trusted' || finding === 'acceptsAll';
}

/** What all verify-ports say together. `findings` has the earlier ones by port, so that a settled port is left alone. */
export async function checkTrust(
  context: Context,
  ports: VerifyPort[],
  findings: Map<number, Finding>,
  input: CheckInput,
  certificates: CheckCertificates,
  signal: AbortSignal,
): Promise<Finding> {
  for (const verifyPort of ports.filter(({ port }) => !isSettled(findings.get(port)))) {
    let finding = await checkPort(appAddresses(context.podIPs), verifyPort, input, certificates, signal);
    // The peer ports of ZooKeeper and etcd reject any certificate that does not name the address it comes from.
    if (finding === 'unclear' && !PROTOCOLS[verifyPort.protocol].countsAsFailedLogin)
      finding = await checkPort(context.podIPs, verifyPort, input, certificates, signal);
    findings.set(verifyPort.port, finding);
  }
  return PRECEDENCE.find((finding) => [...findings.values()].includes(finding)) ?? 'unclear';
}

/** Throws if the issuer gives no certificate. */
async function checkPort(
  addresses: string[],
  verifyPort: VerifyPort,
  { roots, identity, trust, pair }: CheckInput,
  certificates: CheckCertificates,
  signal: AbortSignal,
): Promise<Finding> {
  const ask = (client: ClientIdentity): Promise<boolean> => withApp(addresses, verifyPort, client, isAccepted);
  // A server that sends no session ticket, such as Erlang's, shows its verdict only in a handshake of TLS 1.2.
  const accepts = (client: ClientIdentity): Promise<boolean | undefined> =>
    ask(client)
      .catch(() => ask({ ...client, maxVersion: 'TLSv1.2' }))
      .catch(() => undefined);
  // Once the older roots are gone, the pod's own certificate is from the newest.
  const newest = await accepts(roots ? await certificates.from(roots.newest, identity, trust, signal) : pair);
  if (newest) {
    const stranger = await accepts(await certificates.stranger(identity));
    return stranger === undefined ? 'unclear' : stranger ? 'acceptsAll' : 'trusted';
  }
  if (newest === undefined || !roots) return 'unclear';
  return (await accepts(await certificates.from(roots.control, identity, trust, signal))) ? 'rejected' : 'unclear';
}
