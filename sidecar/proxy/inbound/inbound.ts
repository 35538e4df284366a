/** `podtls.io/proxy`: the sidecar serves TLS, and forwards to the app in plain text. */
import { createServer } from 'node:net';
import type { Offer } from '../../../shared/contract/protocol.ts';
import type { ProxyConfig, ProxyProblems } from '../../../shared/contract/proxy.ts';
import { unique } from '../../../shared/values/list.ts';
import type { Context } from '../../context.ts';
import type { KeyPair } from '../../renewal/material.ts';
import { LOOPBACK, type Port } from '../port.ts';
import { createProbeServer } from '../probes/server.ts';
import type { RouteContext } from '../route-context.ts';
import { Admission } from './admission.ts';
import { AppPort } from './app.ts';
import { AppWatch } from './app-watch.ts';
import { Listener } from './listener.ts';
import { contextOptions } from './tls-options.ts';

export class Inbound {
  readonly ports: Port[];
  readonly #admission: Admission | undefined;
  readonly #listeners: Listener[];
  readonly #watch: AppWatch;

  constructor(
    config: ProxyConfig,
    context: Pick<Context, 'podIPs' | 'state' | 'clock' | 'log'>,
    contextOf: (tlsPort: number) => RouteContext,
  ) {
    const { routes, clients, loopbackPorts = [], heldPorts = [], probes } = config;
    const { podIPs, state, clock, log } = context;
    const isOurs = (port: number): boolean => !config.portsOnPodIp?.includes(port);
    const apps = unique(routes.map(({ appPort }) => appPort)).map((port) => new AppPort(port, podIPs, isOurs(port)));
    this.#admission = clients && new Admission(clients, state, clock);
    this.#watch = new AppWatch(
      apps,
      apps.some(({ port }) => isOurs(port)),
      clock,
    );
    this.#listeners = apps.flatMap((app) =>
      routes
        .filter(({ appPort }) => appPort === app.port)
        .map((route) => new Listener(route, app, this.#admission, contextOf(route.tlsPort))),
    );

    // Not on every address, so that the app can have the same port on loopback.
    const tlsPorts = this.#listeners.flatMap((listener) => {
      const port = listener.route.tlsPort;
      const hosts = unique([...podIPs, ...(loopbackPorts.includes(port) ? LOOPBACK : [])]);
      return hosts.map((host): Port => {
        const fix = 'have the app listen on loopback only, or choose another TLS port';
        const ifTaken = podIPs.includes(host) ? fix : undefined;
        return { server: listener.createServer(), host, port, annotation: 'proxy', ifTaken };
      });
    });
    const onPodIPs = (port: number, describe: () => Pick<Port, 'server' | 'annotation' | 'ifTaken'>): Port[] =>
      podIPs.map((host) => ({ ...describe(), host, port }));
    // While the sidecar listens there, the app cannot listen on every address.
    const held = heldPorts.flatMap((port) =>
      onPodIPs(port, () => ({
        server: createServer((socket) => socket.on('error', () => {}).resetAndDestroy()),
        annotation: 'proxy-clients',
        ifTaken: 'anyone can reach the app there without a certificate, so have the app listen on loopback only',
      })),
    );
    const serveProbes = probes && createProbeServer(probes.list, this.#listeners, podIPs, log);
    const probePorts = serveProbes
      ? onPodIPs(probes.port, () => ({
          server: serveProbes(),
          annotation: 'proxy',
          ifTaken: "it is for the kubelet's probes, and follows from the first TLS port, so choose another TLS port",
        }))
      : [];
    // In the demo, loopback stands in for the pod's IP, and the app needs its port there.
    this.ports = [...tlsPorts, ...held.filter(({ host }) => !LOOPBACK.includes(host)), ...probePorts];
  }

  serve(pair: KeyPair, trust: string): void {
    const options = contextOptions(pair, this.#admission && trust);
    for (const listener of this.#listeners) listener.use(options);
    this.#admission?.useTrust(trust, pair.chain);
  }

  offered({ grant, app }: Offer): void {
    this.#admission?.useRules(grant.kind === 'certificates' ? grant.clientRules : undefined);
    if (app) this.#watch.offered(app);
  }

  sweep(): void {
    this.#admission?.endOverdue();
  }

  problems(): ProxyProblems {
    return { appUnreachable: this.#watch.problem(), clientsRefused: this.#admission?.problem };
  }
}
