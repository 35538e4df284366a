/** Classes, and the names that pods got from them. */
import { randomBytes, X509Certificate } from 'node:crypto';
import { SocketAddress } from 'node:net';
import { expect } from 'vitest';
import type { Manifest } from './api.ts';
import type { Cluster } from './cluster.ts';
import { eventually } from './eventually.ts';
import type { Namespace } from './namespace.ts';
import { defer } from './scope.ts';

/** For a check that runs kubectl. */
export const UNHURRIED = { interval: 1000 };

export function classManifest(spec: object, name = `names-${randomBytes(4).toString('hex')}`): Manifest {
  return { apiVersion: 'podtls.io/v1alpha1', kind: 'CredentialClass', metadata: { name }, spec };
}

/** A class with a CA of its own for one namespace, removed after the test. Gives its name. */
export async function classFor(ns: Namespace, spec: object = {}, name?: string): Promise<string> {
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': ns.name } };
  const manifest = classManifest({ namespaceSelector, source: { managedCA: {} }, ...spec }, name);
  await ns.cluster.create(manifest);
  defer(() => ns.cluster.delete('CredentialClass', manifest.metadata.name));
  return manifest.metadata.name;
}

/** Waits until the class's Ready condition has this reason, and gives the class. */
export function classWith(cluster: Cluster, name: string, reason: string): Promise<Manifest> {
  return eventually(async () => {
    const found = await cluster.get('CredentialClass', name);
    expect(found.status.conditions).toMatchObject([{ reason, observedGeneration: found.metadata.generation }]);
    return found;
  });
}

/** Reads OpenSSL's list of alternative names into bare values, sorted. */
export function parseNames(list = ''): string[] {
  const values = list.split(', ').map((item) => {
    const value = item.slice(item.indexOf(':') + 1);
    return /^IP.*:.*:/.test(item) ? new SocketAddress({ address: value, family: 'ipv6' }).address : value;
  });
  return values.filter(Boolean).sort();
}

export async function certificateOf(ns: Namespace, pod: string, folder = '/var/run/podtls'): Promise<X509Certificate> {
  return new X509Certificate(await ns.readFile(pod, `${folder}/tls.crt`));
}

export async function namesOf(ns: Namespace, pod: string): Promise<string[]> {
  return parseNames((await certificateOf(ns, pod)).subjectAltName);
}

export function podNames({ metadata: { namespace }, spec, status }: Manifest): string[] {
  const host = `${spec.hostname}.${spec.subdomain}.${namespace}.svc`;
  return [
    ...status.podIPs.flatMap(({ ip }: Manifest) => [ip, `${ip.replace(/[.:]/g, '-')}.${namespace}.pod.cluster.local`]),
    ...(spec.subdomain ? [host, `${host}.cluster.local`] : []),
  ];
}

export function serviceNames({ metadata: { name, namespace }, spec }: Manifest): string[] {
  const ips = (spec.clusterIPs ?? []).filter((ip: string) => ip !== 'None');
  return [`${name}.${namespace}.svc`, `${name}.${namespace}.svc.cluster.local`, ...ips];
}

export async function nodeNames(cluster: Cluster, { spec }: Manifest): Promise<string[]> {
  const { status } = await cluster.get('Node', spec.nodeName);
  return [...new Set([spec.nodeName, ...status.addresses.map(({ address }: Manifest) => address)])];
}

/** The issuer's Events on a pod that have this reason. */
export async function eventsWith(ns: Namespace, pod: string, reason: string): Promise<Manifest[]> {
  return (await ns.events(pod)).filter((event) => event.reason === reason);
}

/** Waits for the pod to have exactly one Warning with this reason, and gives its message. */
export function warningOn(ns: Namespace, pod: string, reason: string): Promise<string> {
  return eventually(async () => {
    const events = await eventsWith(ns, pod, reason);
    expect(events).toMatchObject([{ type: 'Warning', count: 1 }]);
    return events[0].message;
  });
}

export async function hasStarted(ns: Namespace, pod: string): Promise<boolean> {
  const { status } = await ns.get('Pod', pod);
  return status.containerStatuses?.some(({ state }: Manifest) => !state.waiting) ?? false;
}
