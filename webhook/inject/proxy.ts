/** The webhook's part in `podtls.io/proxy`. */
import type { V1Container } from '@kubernetes/client-node';
import { annotationKey, type Credential } from '../../shared/annotations/credential.ts';
import { CREDENTIAL_OPTIONS, declaredValues } from '../../shared/annotations/options.ts';
import type { CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { milliUnits } from '../../shared/values/quantity.ts';
import type { ResourceDefaults } from '../settings.ts';

/** What a connection costs at worst, which is while its client sends faster than the app reads. */
const MIB_PER_CONNECTION = 0.25;

export function proxyConfig(
  credential: Credential,
  containers: V1Container[],
): Pick<CredentialConfig, 'proxy' | 'onTrustChange'> {
  const { proxy: routes, 'proxy-clients': clients } = credential.options;
  if (!routes) return { onTrustChange: credential.onTrustChange };
  return {
    proxy: { routes, clients, maxConnections: maxConnectionsOf(credential) },
    // The proxy loads new roots by itself, but an app that also reads the files may still hold the old ones.
    onTrustChange: mayReadFiles(credential, containers) ? credential.onTrustChange : 'watched',
  };
}

/** Raises the memory limit by what the proxies may hold, so that no client can get the sidecar killed. */
export function withRoomForProxies(defaults: ResourceDefaults, credentials: Credential[]): ResourceDefaults {
  const connections = credentials.reduce((sum, credential) => sum + maxConnectionsOf(credential), 0);
  if (connections === 0 || !defaults.limits.memory) return defaults;
  const mebibytes = milliUnits(defaults.limits.memory) / 1000 / 2 ** 20 + connections * MIB_PER_CONNECTION;
  return { ...defaults, limits: { ...defaults.limits, memory: `${Math.ceil(mebibytes)}Mi` } };
}

/** Throws InvalidValue if the sidecar would open a port twice. */
export function checkProxyPorts(credentials: Credential[], metricsPort: number | undefined): void {
  const owners = new Map([[metricsPort, "the sidecar's metrics, which podtls.io/metrics-port can move"]]);
  for (const { name, options } of credentials) {
    const annotation = `annotation ${annotationKey(name, 'proxy')}`;
    for (const { tlsPort } of options.proxy ?? []) {
      const owner = owners.get(tlsPort);
      if (owner)
        throw new InvalidValue(`${annotation} has the TLS port ${tlsPort}, which is taken by ${owner}: choose another`);
      owners.set(tlsPort, annotation);
    }
  }
}

function maxConnectionsOf({ options }: Credential): number {
  return options.proxy ? options['proxy-max-connections'] : 0;
}

function mayReadFiles({ stated, mountPath }: Credential, containers: V1Container[]): boolean {
  if (declaredValues(CREDENTIAL_OPTIONS, stated).some(({ declaration }) => !declaration.servesProxy)) return true;
  return containers
    .flatMap(({ command = [], args = [], env = [] }) => [...command, ...args, ...env.map(({ value }) => value)])
    .some((text) => text?.split(mountPath).some((after, at) => at > 0 && !/^[-\w]/.test(after)));
}
