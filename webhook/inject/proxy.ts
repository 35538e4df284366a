/** The webhook's part in `podtls.io/proxy` and `podtls.io/connect`. */
import type { V1Container } from '@kubernetes/client-node';
import type { Credential } from '../../shared/annotations/credential.ts';
import { CREDENTIAL_OPTIONS, declaredValues } from '../../shared/annotations/options.ts';
import type { PodRequest } from '../../shared/annotations/parse.ts';
import { type ConnectRoute, PROXY_MIB_PER_CONNECTION, type ProxyRoute } from '../../shared/contract/proxy.ts';
import type { CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { isDnsLabel } from '../../shared/values/dns.ts';
import { unique } from '../../shared/values/list.ts';
import { milliUnits } from '../../shared/values/quantity.ts';
import type { ResourceDefaults } from '../settings.ts';
import { forwardedProbes, type ProbePlan, statedProbesOf } from './probes.ts';

/** Node reads 64 KiB at once from both sockets of an outgoing connection, whatever the budget says. */
const CONNECT_MIB_PER_CONNECTION = 0.2;
/** One of the words of a port's name, as in `grpc` or `tcp-h2c`. gRPC-Web is for browsers, and works over HTTP/1.1. */
const H2_PORT_NAME = /(?:^|-)(?:grpcs?(?!-web)|h2c?|http2)(?:-|$)/;

export type ProxyChoice = Pick<CredentialConfig, 'proxy' | 'onTrustChange'>;

/** One for each credential. */
export function chooseProxies(credentials: Credential[], containers: V1Container[], probes: ProbePlan): ProxyChoice[] {
  const all = credentials.flatMap(({ options }) => options.proxy ?? []);
  const tlsPorts = all.map(({ tlsPort }) => tlsPort);
  const onLoopback = [
    ...all.map(({ appPort }) => appPort),
    ...credentials.flatMap(({ options }) => options.connect ?? []).map(({ localPort }) => localPort),
  ];
  const holderOf = (port: number): Credential | undefined =>
    credentials.find(({ options }) => options['proxy-clients'] && options.proxy?.some((each) => each.appPort === port));

  return credentials.map((credential) => {
    const { proxy, connect, 'proxy-clients': clients, 'proxy-max-connections': maxConnections } = credential.options;
    if (!proxy && !connect) return { onTrustChange: credential.onTrustChange };
    const routes = (proxy ?? []).map((route) => ({ ...route, protocol: protocolOf(route, containers) }));
    const appPorts = unique(routes.map(({ appPort }) => appPort)).filter((port) => !tlsPorts.includes(port));
    return {
      proxy: {
        routes,
        connect,
        clients,
        maxConnections,
        loopbackPorts: routes.map(({ tlsPort }) => tlsPort).filter((port) => !onLoopback.includes(port)),
        heldPorts: appPorts.filter((port) => holderOf(port) === credential),
        portsOnPodIp: appPorts.filter((port) => !holderOf(port)),
        probes: forwardedProbes(probes, routes),
      },
      // The proxy loads new roots by itself, but an app that also reads the files may still hold the old ones.
      onTrustChange: mayReadFiles(credential, containers) ? credential.onTrustChange : 'watched',
    };
  });
}

/** No certificate has a Service's bare name, since every namespace could have one by that name. So it gets its namespace. */
export function withServiceHosts(request: PodRequest, namespace: string): PodRequest {
  const complete = (route: ConnectRoute): ConnectRoute =>
    isDnsLabel(route.host) && route.host !== 'localhost' ? { ...route, host: `${route.host}.${namespace}.svc` } : route;
  const credentials = request.credentials.map((each) =>
    each.options.connect
      ? { ...each, options: { ...each.options, connect: each.options.connect.map(complete) } }
      : each,
  );
  return { ...request, credentials };
}

/** Raises the memory limit by what the proxies may hold, so that no client can get the sidecar killed. */
export function withRoomForProxies(defaults: ResourceDefaults, credentials: Credential[]): ResourceDefaults {
  const room = credentials
    .filter(({ options }) => options.proxy || options.connect)
    .map(
      ({ options }) =>
        options['proxy-max-connections'] * (options.connect ? CONNECT_MIB_PER_CONNECTION : PROXY_MIB_PER_CONNECTION),
    )
    .reduce((sum, mebibytes) => sum + mebibytes, 0);
  if (room === 0 || !defaults.limits.memory) return defaults;
  const mebibytes = milliUnits(defaults.limits.memory) / 1000 / 2 ** 20 + room;
  return { ...defaults, limits: { ...defaults.limits, memory: `${Math.ceil(mebibytes)}Mi` } };
}

/** By the port's name, or else by its probes, if gRPC is all that they speak. */
function protocolOf(route: ProxyRoute, containers: V1Container[]): ProxyRoute['protocol'] {
  if (route.protocol) return route.protocol;
  const isOfRoute = (port: number | undefined): boolean => port === route.tlsPort || port === route.appPort;
  const ports = containers.flatMap((each) => each.ports ?? []).filter(({ containerPort }) => isOfRoute(containerPort));
  const probes = containers.flatMap(statedProbesOf).filter(({ port }) => isOfRoute(port));
  const speaksOnlyGrpc = probes.some(({ handler }) => handler.grpc) && !probes.some(({ handler }) => handler.httpGet);
  return ports.some(({ name = '' }) => H2_PORT_NAME.test(name)) || speaksOnlyGrpc ? 'h2' : undefined;
}

function mayReadFiles({ stated, mountPath }: Credential, containers: V1Container[]): boolean {
  if (declaredValues(CREDENTIAL_OPTIONS, stated).some(({ declaration }) => !declaration.servesProxy)) return true;
  return containers
    .flatMap(({ command = [], args = [], env = [] }) => [...command, ...args, ...env.map(({ value }) => value)])
    .some((text) => text?.split(mountPath).some((after, at) => at > 0 && !/^[-\w]/.test(after)));
}
