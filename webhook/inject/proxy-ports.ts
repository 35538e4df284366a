/** The ports of `podtls.io/proxy` and `podtls.io/connect` that cannot work, or that would lend the pod's identity to others. */
import type { V1PodSpec } from '@kubernetes/client-node';
import { annotationKey, type Credential } from '../../shared/annotations/credential.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { containersOf } from './pod.ts';

const OWN_HOSTS = ['localhost', '127.0.0.1', '::1'];

/** Throws InvalidValue with the fix. */
export function checkProxyPorts(spec: V1PodSpec, credentials: Credential[], metricsPort: number | undefined): void {
  const metrics: [number | undefined, string] = [
    metricsPort,
    "the sidecar's metrics, which podtls.io/metrics-port can move",
  ];
  const [onPodIPs, onLoopback] = [new Map([metrics]), new Map([metrics])];
  for (const { name, options } of credentials) {
    const annotation = `annotation ${annotationKey(name, 'proxy')}`;
    for (const { tlsPort, appPort } of options.proxy ?? []) {
      take(onPodIPs, tlsPort, annotation, 'TLS');
      if (appPort === metricsPort) take(onLoopback, appPort, annotation, "app's");
      onLoopback.set(appPort, `the app behind ${annotation}`);
    }
  }
  for (const { container } of containersOf(spec)) {
    for (const { containerPort, protocol = 'TCP' } of container.ports ?? [])
      if (protocol === 'TCP' && !onPodIPs.has(containerPort))
        onLoopback.set(containerPort, `container ${container.name}`);
  }
  const localPorts = credentials.flatMap(({ options }) => options.connect ?? []).map(({ localPort }) => localPort);
  for (const { name, options } of credentials) {
    const annotation = `annotation ${annotationKey(name, 'connect')}`;
    for (const { localPort, host, port } of options.connect ?? []) {
      if (spec.hostNetwork) {
        throw new InvalidValue(
          `${annotation} does not go with hostNetwork, where every process on the node could use the pod's certificate: remove one of the two`,
        );
      }
      take(onLoopback, localPort, annotation, 'local');
      if (OWN_HOSTS.includes(host) && localPorts.includes(port))
        throw new InvalidValue(`${annotation} dials its own local port ${port}: name the server's host`);
    }
  }
}

function take(owners: Map<number | undefined, string>, port: number, annotation: string, kind: string): void {
  const owner = owners.get(port);
  if (owner)
    throw new InvalidValue(`${annotation} has the ${kind} port ${port}, which is taken by ${owner}: choose another`);
  owners.set(port, annotation);
}
