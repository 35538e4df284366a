import { setMaxListeners } from 'node:events';
import type { Registry } from 'prom-client';
import type { Clock } from '../shared/process/clock.ts';
import type { Log } from '../shared/process/log.ts';
import { createIssuerClient } from './client/issuer.ts';
import type { Context } from './context.ts';
import type { PodEnvironment } from './environment.ts';
import { DEFAULT_STORE_PASSWORD } from './files/formats/pkcs12.ts';
import { stateOf } from './files/record.ts';
import { StateStore } from './files/state-store.ts';
import { createMetrics } from './metrics.ts';
import type { ProxyFactory } from './proxy/proxy.ts';
import { CredentialManager } from './renewal/credential-manager.ts';

export interface SidecarOptions extends PodEnvironment, Pick<Context, 'published'> {
  registry: Registry;
  clock: Clock;
  /** Makes a log whose every line has these fields. */
  logWith(fields: object): Log;
  signal: AbortSignal;
  /** Without it, no credential's proxy runs. */
  createProxy?: ProxyFactory;
}

const ISSUER_TRUST_FILE = 'issuer-ca.crt';

/** Manages every credential of the pod until `signal` aborts, and its proxies have drained. */
export async function runSidecar({
  config,
  podIPs,
  passwords,
  registry,
  clock,
  logWith,
  signal,
  createProxy,
  published,
}: SidecarOptions): Promise<void> {
  setMaxListeners(0, signal);
  const podState = new StateStore(config.stateDirectory);
  const issuer = createIssuerClient(config.issuer, {
    read: () => podState.read(ISSUER_TRUST_FILE),
    write: (pem) => podState.write(ISSUER_TRUST_FILE, pem),
  });
  const metricsOf = createMetrics(registry);
  const running = config.credentials.flatMap((each) => {
    const { credential } = each.request;
    const context = {
      config: each,
      isOnce: config.once !== undefined,
      password: passwords.get(credential) ?? DEFAULT_STORE_PASSWORD,
      state: stateOf(config, each),
      metrics: metricsOf(credential),
      log: logWith({ credential }),
      podIPs,
      issuer,
      issuerPort: config.issuer.port,
      clock,
      signal,
      published,
    };
    const proxy = each.proxy && createProxy?.(credential, each.proxy, context);
    return [new CredentialManager(context, proxy).run(), proxy?.run()];
  });
  await Promise.all(running);
}
