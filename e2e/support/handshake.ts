import { X509Certificate } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';
import type { Cluster } from './cluster.ts';
import { hostPort } from './network.ts';
import { RUN_DIR } from './settings.ts';

export interface Handshake {
  /** An IP or a name, to dial and to verify. */
  host: string;
  port: number;
  /** The only roots to trust, in PEM. */
  ca: string;
  /** An IP or a name to verify in place of `host`. */
  verify?: string;
  /** A client's key and chain in PEM, as in tls-combined.pem. */
  identity?: string;
  /** Such as `['-starttls', 'postgres']`. */
  args?: string[];
}

/** A fresh handshake by `openssl s_client` under strict rules. Gives the served certificate, or throws the reason. */
export async function handshake(cluster: Cluster, options: Handshake): Promise<X509Certificate> {
  const { host, port, ca, verify = host, identity, args = [] } = options;
  const dir = mkdtempSync(join(RUN_DIR, 'handshake-'));
  const file = (name: string, text: string) => {
    writeFileSync(join(dir, name), text);
    return join(dir, name);
  };
  try {
    const trust = ['-CAfile', file('ca.pem', ca), '-no-CApath', '-no-CAstore', '-x509_strict', '-verify_return_error'];
    const name = isIP(verify) ? ['-verify_ip', verify] : ['-verify_hostname', verify, '-servername', verify];
    const client = identity ? ['-cert', file('client.pem', identity), '-cert_chain', join(dir, 'client.pem')] : [];
    // A server may hang up before we do. One that does so before it has shown its certificate still fails.
    const connect = ['openssl', 's_client', '-connect', hostPort(host, port), '-ignore_unexpected_eof'];
    const argv = [...connect, ...trust, ...name, ...client, ...args];
    return new X509Certificate(await cluster.exec(argv, { timeout: 20_000 }));
  } finally {
    rmSync(dir, { recursive: true });
  }
}
