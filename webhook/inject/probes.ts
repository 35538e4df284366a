/**
 * The kubelet dials the pod's IP, where an app behind the proxy does not listen. So a probe of one of the proxy's ports is
 * pointed at the sidecar, which makes that one request on loopback.
 */
import type { V1Container, V1PodSpec, V1Probe } from '@kubernetes/client-node';
import type { Credential } from '../../shared/annotations/credential.ts';
import { HIGH_PORTS, type ProbeRequest, type ProxyConfig, type ProxyRoute } from '../../shared/contract/proxy.ts';
import type { Operation } from './patch.ts';
import { containersOf, type PlacedContainer } from './pod.ts';

const PROBE_FIELDS = ['readinessProbe', 'livenessProbe', 'startupProbe'] as const;
const PATH_PREFIX = '/podtls/';
/** A probe that we have changed keeps in this header what the user wrote, for when the pod comes again. */
const STATED_HEADER = 'podtls-stated-probe';

type Handler = Pick<V1Probe, 'httpGet' | 'tcpSocket' | 'grpc'>;

/** A network probe, as the user wrote it. */
export interface StatedProbe {
  container: string;
  field: (typeof PROBE_FIELDS)[number];
  /** The probe as it is now. */
  probe: V1Probe;
  handler: Handler;
  /** Unset if the probe names a host, or a port that the container does not declare. */
  port: number | undefined;
}

export interface ProbePlan {
  /** The probes to forward, each with the TLS port of its route. */
  probes: (StatedProbe & { port: number; tlsPort: number })[];
  /** For each TLS port, the port at which its credential serves probes. */
  ports: Map<number, number>;
}

export function planProbes(spec: V1PodSpec, credentials: Credential[], metricsPort: number | undefined): ProbePlan {
  const routes = credentials.flatMap(({ options }) => options.proxy ?? []);
  if (routes.length === 0) return { probes: [], ports: new Map() };
  const containers = containersOf(spec).map(({ container }) => container);
  const taken = new Set([
    metricsPort,
    ...routes.flatMap(({ tlsPort, appPort }) => [tlsPort, appPort]),
    ...containers.flatMap(({ ports = [] }) => ports.map(({ containerPort }) => containerPort)),
  ]);
  const ports = new Map<number, number>();
  for (const { proxy = [] } of credentials.map(({ options }) => options)) {
    const port = proxy[0] && freePort(proxy[0].tlsPort, taken);
    if (port) for (const { tlsPort } of proxy) ports.set(tlsPort, port);
  }
  const probes = containers.flatMap(statedProbesOf).flatMap(({ port, ...stated }) => {
    const route = routes.find(({ tlsPort }) => tlsPort === port) ?? routes.find(({ appPort }) => appPort === port);
    return route && port && ports.has(route.tlsPort) ? { ...stated, port, tlsPort: route.tlsPort } : [];
  });
  return { probes, ports };
}

/** The part of the plan that the sidecar of these routes carries out. */
export function forwardedProbes({ probes, ports }: ProbePlan, routes: ProxyRoute[]): ProxyConfig['probes'] {
  const list = routes.flatMap((route) =>
    probes
      .filter(({ tlsPort }) => tlsPort === route.tlsPort)
      .map((each) => ({
        path: pathOf(each),
        tlsPort: each.tlsPort,
        statedPort: each.port,
        timeoutSeconds: each.probe.timeoutSeconds || 1,
        request: requestOf(each.handler, route.protocol),
      })),
  );
  const port = list[0] && ports.get(list[0].tlsPort);
  return port ? { port, list } : undefined;
}

/** Points the planned probes at the sidecar, and gives back what the user wrote to those that no longer need that. */
export function patchProbes(containers: PlacedContainer[], { probes, ports }: ProbePlan): Operation[] {
  return containers.flatMap(({ container, pointer }) =>
    statedProbesOf(container).flatMap((stated): Operation[] => {
      const { probe, field, handler } = stated;
      const planned = probes.find((each) => each.container === container.name && each.field === field);
      const port = planned && ports.get(planned.tlsPort);
      const isOurs = storedHandler(probe) !== undefined;
      if (port ? isOurs && probe.httpGet?.port === port && probe.httpGet.path === pathOf(stated) : !isOurs) return [];
      const httpHeaders = [{ name: STATED_HEADER, value: JSON.stringify(handler) }];
      const wanted = port ? { httpGet: { path: pathOf(stated), port, scheme: 'HTTP', httpHeaders } } : handler;
      const value = { ...probe, httpGet: undefined, tcpSocket: undefined, grpc: undefined, ...wanted };
      return [{ op: 'replace', path: `${pointer}/${field}`, value }];
    }),
  );
}

export function statedProbesOf(container: V1Container): StatedProbe[] {
  return PROBE_FIELDS.flatMap((field) => {
    const probe = container[field];
    if (!probe) return [];
    const handler = storedHandler(probe) ?? handlerOf(probe);
    const target: { port: number | string; host?: string } | undefined =
      handler.httpGet ?? handler.tcpSocket ?? handler.grpc;
    if (!target) return [];
    const port = target.host ? undefined : resolvePort(container, target.port);
    return { container: container.name, field, probe, handler, port };
  });
}

export function resolvePort({ ports = [] }: V1Container, port: number | string): number | undefined {
  return typeof port === 'number' ? port : ports.find(({ name }) => name === port)?.containerPort;
}

function handlerOf({ httpGet, tcpSocket, grpc }: Handler): Handler {
  return { httpGet, tcpSocket, grpc };
}

function storedHandler({ httpGet }: V1Probe): Handler | undefined {
  const stored = httpGet?.httpHeaders?.find(({ name }) => name === STATED_HEADER)?.value;
  if (!stored || !httpGet?.path?.startsWith(PATH_PREFIX)) return undefined;
  try {
    const handler = handlerOf(JSON.parse(stored));
    // Anyone can write that header, and this throws unless it has a probe's form.
    requestOf(handler, undefined);
    return handler;
  } catch {
    return undefined;
  }
}

/** The app speaks no TLS. An HTTPS probe would have agreed on HTTP/2 with a proxy that prefers it. */
function requestOf({ httpGet, grpc }: Handler, protocol: ProxyRoute['protocol']): ProbeRequest {
  if (!httpGet) return grpc ? { kind: 'grpc', service: grpc.service ?? '' } : { kind: 'tcp' };
  return {
    kind: httpGet.scheme === 'HTTPS' && protocol === 'h2' ? 'h2' : 'http',
    path: httpGet.path || '/',
    headers: (httpGet.httpHeaders ?? []).map(({ name, value }) => [name, value]),
  };
}

function pathOf({ container, field }: StatedProbe): string {
  return `${PATH_PREFIX}${container}/${field}`;
}

/** A TLS port is its pod's alone, also under hostNetwork, so the probes' port follows from it. */
function freePort(tlsPort: number, taken: Set<number | undefined>): number | undefined {
  for (let offset = 0; offset < HIGH_PORTS.count; offset++) {
    const port = HIGH_PORTS.first + ((tlsPort + offset) % HIGH_PORTS.count);
    if (taken.has(port)) continue;
    taken.add(port);
    return port;
  }
  return undefined;
}
