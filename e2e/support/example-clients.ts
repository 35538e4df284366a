/** Single connections to an example's server by its real client: from a stranger, or with a certificate of the test's choice. */
import { expect } from 'vitest';
import { TRUST_CONFIG_MAP } from '../../shared/contract/names.ts';
import type { Namespace } from './namespace.ts';
import { standInFor } from './stand-in-images.ts';

export interface Client {
  /** The public name of an image that has a stand-in. */
  image: string;
  /**
   * Shell text that makes one new, verified connection to `$HOST`, and fails if that does. The client's own files are
   * in the working directory: `ca.crt`, `tls.crt`, `tls.key` and `tls-combined.pem`.
   */
  command: string;
  /** What the command prints when the server refuses a stranger. A server without it is open to all. */
  refusal?: RegExp;
}

export const CURL = 'curl -sS --cacert ca.crt --cert tls-combined.pem';
export const HELLO: Client = { image: 'curlimages/curl', command: `${CURL} -f "https://$HOST:8443" | grep -i hello` };

export const strangerNamespaceOf = (ns: Namespace): string => `${ns.name}-other`;

/** Runs the command once in a pod of the client's image, with the key and chain in `identity`. Rejects if it fails. */
export function connectFrom(
  ns: Namespace,
  pod: string,
  { command }: Client,
  { host, ca, identity }: { host: string; ca: string; identity: string },
): Promise<string> {
  const script = `umask 077; cd "$(mktemp -d)"; echo "$1" > ca.crt; cat > tls-combined.pem
    sed -n '/BEGIN PRIVATE/,/END PRIVATE/p' tls-combined.pem > tls.key
    sed -n '/BEGIN CERT/,/END CERT/p' tls-combined.pem > tls.crt
    HOST=$2 timeout 60 sh -ec "$3" >&2`;
  return ns.exec(pod, ['sh', '-ec', script, 'connect', ca, host, command], { input: identity });
}

/**
 * A pod of another opted-in namespace trusts the server and knows its password. It has a certificate of the server's
 * class if that selects it, and otherwise one of the class `default`.
 */
export async function expectStrangerRefused(
  ns: Namespace,
  className: string,
  client: Client & { refusal: RegExp },
  hosts: string[],
): Promise<void> {
  const other = await ns.cluster.namespace({ name: strangerNamespaceOf(ns) });
  const bundle = `class.${className}.crt`;
  const isSelected = bundle in (await other.get('ConfigMap', TRUST_CONFIG_MAP)).data;
  const annotations = { 'podtls.io/class': isSelected ? className : 'default' };
  const image = await ns.cluster.load(standInFor(client.image));
  await other.ready((await other.createPod({ name: 'stranger', image, annotations })).metadata.name, {
    timeout: 180_000,
  });
  const identity = await other.readFile('stranger', '/var/run/podtls/tls-combined.pem');
  const ca = await ns.trust(bundle);
  for (const host of hosts) {
    const said = await connectFrom(other, 'stranger', client, { host, ca, identity }).then(
      () => 'admitted',
      (error) => error.message,
    );
    expect(said).toMatch(client.refusal);
  }
  await other.delete('Pod', 'stranger');
}
