/** An HTTPS server on loopback whose answers a test writes one by one, and a watch cache that follows it. */
import { on, once } from 'node:events';
import { createServer } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { Registry } from 'prom-client';
import { onTestFinished } from 'vitest';
import { createMetrics } from '../../issuer/api/metrics.ts';
import { apiServerCluster } from '../../kube/api-server.ts';
import { Informer } from '../../kube/informer.ts';
import { CONFIG_MAPS } from '../../kube/resources.ts';
import { createTransport } from '../../kube/transport.ts';
import { systemClock } from '../../shared/process/clock.ts';
import { openssl } from '../support/openssl.ts';

const pem = openssl(
  'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=api -addext subjectAltName=IP:127.0.0.1'.split(
    ' ',
  ),
);

/** Time passes only by `advance`. A pause between tries takes no time. */
function manualClock() {
  const sleepers = new Set();
  let now = 0;
  return {
    now: () => now,
    async sleep(ms, signal) {
      if (ms <= 5000) return systemClock.sleep(1);
      const woken = new Promise((wake) => sleepers.add({ at: now + ms, wake }));
      await Promise.race([woken, once(signal, 'abort')]);
    },
    advance(ms) {
      now += ms;
      for (const { at, wake } of sleepers) if (at <= now) wake();
    },
  };
}

export async function followScriptedServer() {
  const server = createServer({ key: pem, cert: pem }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const requests = on(server, 'request');
  const config = new KubeConfig();
  const caData = btoa(pem.slice(pem.indexOf('-----BEGIN CERTIFICATE')));
  config.loadFromClusterAndUser(
    { name: 'c', server: `https://127.0.0.1:${server.address().port}`, caData },
    { name: 'u' },
  );

  const stop = new AbortController();
  onTestFinished(() => {
    stop.abort();
    server.close().closeAllConnections();
  });
  const clock = manualClock();
  const warnings = [];
  const cluster = apiServerCluster(createTransport(config), clock);
  const runtime = { cluster, clock, signal: stop.signal, log: { warn: ({ error }) => warnings.push(error) } };
  const informer = new Informer(runtime, {
    resource: CONFIG_MAPS,
    trim: ({ metadata }) => metadata.name,
    changed() {},
  }).start();
  const registry = new Registry();
  createMetrics(registry, { informers: () => [informer] });

  return {
    clock,
    informer,
    warnings,
    age: async () => (await registry.getSingleMetric('podtls_watch_age_seconds').get()).values[0].value,
    async nextCall() {
      const [request, response] = (await requests.next()).value;
      return {
        query: Object.fromEntries(new URL(request.url, 'https://api').searchParams),
        response,
        answer: (status, body) =>
          response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body)),
        event: (type, object) => response.write(`${JSON.stringify({ type, object })}\n`),
      };
    },
  };
}
