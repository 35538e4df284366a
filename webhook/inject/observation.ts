/** How the sidecar can learn what the app has loaded: by the access times of its files, and by handshakes on its ports. */
import type { V1Container, V1PodSpec, V1VolumeMount } from '@kubernetes/client-node';
import type { Credential } from '../../shared/annotations/credential.ts';
import { withoutOwnCertificate } from '../../shared/annotations/options.ts';
import type { PodRequest } from '../../shared/annotations/parse.ts';
import { methodOf } from '../../shared/annotations/reload.ts';
import { filesVolumeName } from '../../shared/contract/injected-pod.ts';
import { LIMITS } from '../../shared/contract/names.ts';
import type { CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { unique } from '../../shared/values/list.ts';
import type { InjectionSettings } from '../settings.ts';
import { afterMeshProxies } from './pod.ts';
import { statedProbesOf } from './probes.ts';

export type Observation = Pick<
  CredentialConfig,
  'writableMounts' | 'verifyPorts' | 'arePortsInferred' | 'otherPorts' | 'ignoresConnections'
>;

/** One of the words of a port's name, as in `https-metrics` or `tcp-tls`. */
const TLS_PORT_NAME = /(?:^|-)(?:https|m?tls|ssl|grpcs|wss|amqps|mqtts|ldaps)(?:-|$)/;
const MAX_OTHER_PORTS = 16;

export function observationOf(
  spec: V1PodSpec,
  containers: V1Container[],
  request: PodRequest,
  credential: Credential,
  settings: InjectionSettings,
): Observation {
  const given = containers.filter(({ name }) => credential.options.containers?.includes(name) ?? true);
  return {
    writableMounts: mayBeWritable(request, credential, settings) ? writableMounts(spec, given, credential) : undefined,
    ...portsOf(given, request, credential),
    ignoresConnections: spec.hostNetwork || given.some((each) => hasProbeThatMayRead(each, credential)) || undefined,
  };
}

/** Any exec probe may read the files, unless it is a call of a plain HTTP address, as Prometheus has when it listens on loopback. */
function hasProbeThatMayRead({ livenessProbe, readinessProbe }: V1Container, { mountPath }: Credential): boolean {
  return [livenessProbe, readinessProbe].some((probe) => {
    const command = probe?.exec && (probe.exec.command ?? []).join(' ');
    if (command === undefined) return false;
    return !command.includes('http://') || command.includes('https://') || command.includes(mountPath);
  });
}

/**
 * A read through a read-only mount leaves no access time. Under `layout: files` the app mounts the volume's root, where
 * the sidecar prepares its writes out of the app's reach, so that mount is never writable.
 */
export function mayBeWritable(
  { options: pod }: PodRequest,
  { options }: Credential,
  settings: InjectionSettings,
): boolean {
  return !settings.readOnlyMounts && pod.mode !== 'once' && !options.hosts && options.layout !== 'files';
}

export function isReadOnlyMountOf(credential: Credential, { name, readOnly }: V1VolumeMount): boolean {
  return name === filesVolumeName(credential) && readOnly === true;
}

function writableMounts(spec: V1PodSpec, given: V1Container[], credential: Credential): Observation['writableMounts'] {
  const early = spec.initContainers?.slice(0, afterMeshProxies(spec.initContainers)).map(({ name }) => name) ?? [];
  const hidesReads = ({ name, volumeMounts }: V1Container): boolean =>
    early.includes(name) || (volumeMounts ?? []).some((mount) => isReadOnlyMountOf(credential, mount));
  const mayChown = ({ name, securityContext }: V1Container): boolean => {
    const { runAsUser, runAsNonRoot, capabilities, privileged } = { ...spec.securityContext, ...securityContext };
    const isDropped = capabilities?.drop?.some((each) => /^(?:ALL|CHOWN)$/i.test(each));
    const hasCapability = privileged || !isDropped || capabilities?.add?.some((each) => /CHOWN$/i.test(each));
    return !early.includes(name) && !runAsUser && !runAsNonRoot && Boolean(hasCapability);
  };
  return { all: !given.some(hidesReads), mayChown: given.some(mayChown) };
}

function portsOf(given: V1Container[], request: PodRequest, { options, stated }: Credential): Observation {
  const { evicts } = methodOf(options.reload);
  const isOff = 'verify-port' in stated && !stated['verify-port'];
  if (isOff || withoutOwnCertificate(options) || evicts === 'always' || request.options.mode === 'once')
    return { verifyPorts: options['verify-port'] };

  // A TLS port of the proxy shows the sidecar's own certificate, and the app's port behind it speaks no TLS.
  const ofProxy = request.credentials
    .flatMap((each) => each.options.proxy ?? [])
    .flatMap(({ tlsPort, appPort }) => [tlsPort, appPort]);
  const isApps = (port: number): boolean => Number.isInteger(port) && !ofProxy.includes(port);
  const marked = unique(given.flatMap(portsMarkedAsTls)).filter(isApps).slice(0, LIMITS.verifyPorts);
  const verifyPorts = options['verify-port'] ?? marked.map((port) => ({ port, protocol: 'tls' as const }));
  const otherPorts = unique(given.flatMap(tcpPortsOf).map(({ containerPort }) => containerPort))
    .filter((port) => isApps(port) && !verifyPorts.some((each) => each.port === port))
    .slice(0, MAX_OTHER_PORTS);
  return {
    verifyPorts: verifyPorts.length > 0 ? verifyPorts : undefined,
    arePortsInferred: (verifyPorts.length > 0 && !options['verify-port']) || undefined,
    otherPorts: evicts && otherPorts.length > 0 ? otherPorts : undefined,
  };
}

function tcpPortsOf({ ports }: V1Container): NonNullable<V1Container['ports']> {
  return (ports ?? []).filter(({ protocol = 'TCP' }) => protocol === 'TCP');
}

function portsMarkedAsTls(container: V1Container): number[] {
  const probed = statedProbesOf(container).flatMap(({ handler, port }) =>
    handler.httpGet?.scheme === 'HTTPS' ? (port ?? []) : [],
  );
  const named = tcpPortsOf(container).filter(({ name = '' }) => TLS_PORT_NAME.test(name));
  return [...probed, ...named.map((each) => each.containerPort)];
}
