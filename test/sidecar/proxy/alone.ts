/** The proxy alone, in this process. Linux answers on all of 127/8, so the pod and each client get an address of their own. */
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Registry } from 'prom-client';
import { onTestFinished } from 'vitest';
import { systemClock } from '../../../shared/process/clock.ts';
import { createProxies, TIME_LIMITS } from '../../../sidecar/proxy/proxy.ts';
import { makeCa } from '../../support/pki.ts';
import { dial, freePort, POD_IP } from './support.ts';

export const OTHER_POD_IP = '127.0.0.2';
export const MIB = 2 ** 20;
export const own = makeCa('proxy', {
  extensions: { subjectAltName: `IP:${POD_IP},IP:${OTHER_POD_IP}`, keyUsage: 'digitalSignature,keyCertSign' },
});

/** A clock whose time a test can move on. */
export function movableClock() {
  let ahead = 0;
  return {
    ...systemClock,
    now: () => Date.now() + ahead,
    elapsed: () => performance.now() + ahead,
    advance: (ms) => (ahead += ms),
  };
}

export async function runProxy(config, { podIPs = [POD_IP], trust = '', ...limits } = {}) {
  const [registry, stop, warnings, clock] = [new Registry(), new AbortController(), [], movableClock()];
  const log = { info() {}, error() {}, warn: (fields) => warnings.push(fields) };
  const context = { podIPs, state: { read: () => '', write() {} }, clock, log, signal: stop.signal };
  const create = createProxies(registry, { ...TIME_LIMITS, ...limits });
  const proxy = create('default', { routes: [], maxConnections: 100, ...config }, context);
  const running = proxy.run();
  onTestFinished(() => stop.abort());
  await proxy.listen();
  const serve = (roots) => proxy.serve({ pairs: [{ key: own.key, chain: own.cert }], trust: roots });
  serve(trust);
  return {
    proxy,
    serve,
    clock,
    warnings,
    /** The problems once they have lasted `ms`. */
    problemsAfter(ms) {
      for (const step of [1000, ms]) {
        proxy.problems();
        clock.advance(step);
      }
      return proxy.problems();
    },
    async metric(name, label?) {
      const { values } = await registry.getSingleMetric(`podtls_proxy_${name}`).get();
      return values.find(({ labels }) => !label || Object.values(labels).includes(label)).value;
    },
    stop() {
      stop.abort();
      return running;
    },
  };
}

/** With one route to `appPort`. */
export async function startProxy(appPort, { maxConnections = 100, route, config, ...options } = {}) {
  const tlsPort = await freePort();
  const host = options.podIPs?.[0] ?? POD_IP;
  const routes = [{ tlsPort, appPort, ...route }];
  return {
    ...(await runProxy({ routes, maxConnections, ...config?.(tlsPort) }, options)),
    tlsPort,
    dial: (more?) => dial(tlsPort, { host, ca: own.cert, ...more }),
    dialPlain: (localAddress?) => dialPlain({ host, port: tlsPort, localAddress }),
  };
}

export async function dialPlain(options) {
  const socket = connect({ host: POD_IP, ...options }).on('error', () => {});
  onTestFinished(() => socket.destroy());
  await once(socket, 'connect');
  return Object.assign(socket.resume(), { gone: new Promise((resolve) => socket.on('close', resolve)) });
}

/** Writes until the peer has stopped taking data, and gives how much it took. */
export async function flood(socket) {
  const chunk = Buffer.alloc(MIB);
  let sent = 0;
  while (sent < 256 * MIB) {
    sent += MIB;
    const written = new Promise((resolve) => socket.write(chunk, () => resolve(true)));
    if (!(await Promise.race([written, sleep(1000)]))) break;
  }
  return sent;
}
