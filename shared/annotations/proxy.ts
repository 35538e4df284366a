/** Readers for the proxy's annotations. */

import type { ConnectRoute, ProxyClient, ProxyRoute } from '../contract/proxy.ts';
import { isDnsLabel, isDnsName, isObjectName, normalizeDnsName } from '../values/dns.ts';
import { InvalidValue, quote } from '../values/errors.ts';
import { canonicalIp } from '../values/ip.ts';
import { listOf, port } from './values.ts';

const MAX_ROUTES = 16;
const MOST_CONNECTIONS = 100_000;
const ROUTE_OPTIONS = ['h2', 'http1', 'proxy-protocol'] as const;

export function proxyRoutes(text: string): ProxyRoute[] {
  const routes = routeTexts(text).map((item): ProxyRoute => {
    const [, tlsPort, appPort, rest = ''] = /^(\d+):(\d+)((?:\/[^/]*)*)$/.exec(item) ?? [];
    const options = rest.split('/').slice(1);
    if (!tlsPort || !appPort) throw new InvalidValue(`${quote(item)} is not TLS-PORT:APP-PORT, such as 8443:8080`);
    const unknown = options.find((option) => !ROUTE_OPTIONS.some((known) => known === option));
    if (unknown !== undefined)
      throw new InvalidValue(`${quote(item)} ends in ${quote(`/${unknown}`)}: expected /h2, /http1 or /proxy-protocol`);
    const [protocol, other] = (['h2', 'http1'] as const).filter((each) => options.includes(each));
    if (other) throw new InvalidValue(`${quote(item)} has both /h2 and /http1: keep the one that the app speaks`);
    const proxyProtocol = options.includes('proxy-protocol') || undefined;
    return { tlsPort: port(tlsPort), appPort: port(appPort), protocol, proxyProtocol };
  });
  checkOnce(
    'TLS',
    routes.map(({ tlsPort }) => tlsPort),
  );
  return routes;
}

export function connectRoutes(text: string): ConnectRoute[] {
  const routes = routeTexts(text).map((item): ConnectRoute => {
    const [, localPort, ipv6, name, remotePort, protocol] =
      /^(\d+):(?:\[([^\]]+)\]|([^:/]+)):(\d+)(?:\/(.*))?$/.exec(item) ?? [];
    if (!localPort || !remotePort)
      throw new InvalidValue(`${quote(item)} is not LOCAL-PORT:HOST:PORT, such as 6379:redis.shop.svc:6380`);
    const host = canonicalIp(ipv6 ?? name ?? '') ?? normalizeDnsName(name ?? '');
    if (!canonicalIp(host) && !isDnsName(host))
      throw new InvalidValue(`the host in ${quote(item)} is neither a DNS name nor an IP address`);
    if (protocol !== undefined && protocol !== 'postgres')
      throw new InvalidValue(`${quote(item)} ends in ${quote(`/${protocol}`)}: expected /postgres, or nothing`);
    return { localPort: port(localPort), host, port: port(remotePort), protocol };
  });
  checkOnce(
    'local',
    routes.map(({ localPort }) => localPort),
  );
  return routes;
}

function routeTexts(text: string): string[] {
  return listOf(
    (item) =>
      item
        .toLowerCase()
        .replace(/\s+/g, ' ')
        .replace(/ ?([:/]) ?/g, '$1'),
    MAX_ROUTES,
  )(text);
}

function checkOnce(kind: string, ports: number[]): void {
  const twice = ports.find((each, at) => ports.indexOf(each) !== at);
  if (twice) throw new InvalidValue(`the ${kind} port ${twice} is listed twice`);
}

export function proxyClients(text: string): ProxyClient[] {
  return listOf((item) => item.toLowerCase().replace(/\s*\/\s*/, '/'))(text).map((item) => {
    const [namespace = '', account = '', ...rest] = item.split('/');
    if (rest.length === 0 && isDnsLabel(namespace)) {
      if (account === '*') return { namespace };
      if (isObjectName(account)) return { namespace, serviceAccount: account };
    }
    throw new InvalidValue(
      `${quote(item)} is not NAMESPACE/SERVICEACCOUNT or NAMESPACE/*, such as monitoring/prometheus`,
    );
  });
}

export function proxyMaxConnections(text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= MOST_CONNECTIONS) return Number(text);
  throw new InvalidValue(`expected a number of connections from 1 to ${MOST_CONNECTIONS}`);
}
