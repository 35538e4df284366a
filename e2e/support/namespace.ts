import { randomBytes } from 'node:crypto';
import { INJECTION_ENABLED, INJECTION_LABEL, TOKEN_AUDIENCE, TRUST_CONFIG_MAP } from '../../shared/contract/names.ts';
import { Api, type Connection, type Manifest } from './api.ts';
import type { Cluster, ExecOptions } from './cluster.ts';
import { eventually, type Polling } from './eventually.ts';
import { busyboxImage, nodeImage } from './images.ts';
import { type PodOptions, pod } from './manifests.ts';
import { describeNamespace } from './report.ts';
import { defer, reportOnFailure } from './scope.ts';

export const TEST_LABEL = 'e2e.podtls.test/temporary';

export interface NamespaceOptions {
  /** The start of the unique name. */
  prefix?: string;
  /** An exact name instead. */
  name?: string;
  /** False leaves out the label `podtls.io/injection`. */
  injection?: boolean;
  /** False does not wait for `podtls-trust`, for when no issuer is running. */
  waitForTrust?: boolean;
  podSecurity?: 'restricted' | 'baseline' | 'privileged';
  labels?: Record<string, string>;
}

/** A test's own namespace: the API within it, and its pods by name. */
export class Namespace extends Api {
  static async create(cluster: Cluster, connection: Connection, options: NamespaceOptions = {}): Promise<Namespace> {
    const { prefix = 'test', injection = true, waitForTrust = injection, podSecurity = 'restricted' } = options;
    const name = options.name ?? `${prefix}-${randomBytes(4).toString('hex')}`;
    const labels = {
      [TEST_LABEL]: 'true',
      'pod-security.kubernetes.io/enforce': podSecurity,
      ...(injection && { [INJECTION_LABEL]: INJECTION_ENABLED }),
      ...options.labels,
    };
    await cluster.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });
    const namespace = new Namespace(name, cluster, connection);
    defer(() => cluster.delete('Namespace', name));
    reportOnFailure(() => describeNamespace(cluster, name));

    await eventually(() => namespace.get('ServiceAccount', 'default'));
    await eventually(() => namespace.get('ConfigMap', 'kube-root-ca.crt'));
    if (waitForTrust) await eventually(() => namespace.get('ConfigMap', TRUST_CONFIG_MAP));
    return namespace;
  }

  constructor(
    readonly name: string,
    readonly cluster: Cluster,
    connection: Connection,
  ) {
    super(connection, { namespace: name });
  }

  kubectl(...args: string[]): Promise<string> {
    return this.cluster.kubectl('-n', this.name, ...args);
  }

  /** Creates `pod(options)`. The image is Node's if the command starts with `node`, and else busybox. */
  async createPod(options: Partial<PodOptions> = {}): Promise<Manifest> {
    const image =
      options.image ?? (await this.cluster.load(options.command?.[0] === 'node' ? nodeImage() : busyboxImage()));
    return this.create(pod({ ...options, image }));
  }

  /** The same, and gives the pod once it is ready. */
  async startPod(options?: Partial<PodOptions>): Promise<Manifest> {
    return this.ready((await this.createPod(options)).metadata.name);
  }

  ready(name: string, polling?: Polling): Promise<Manifest> {
    return eventually(async () => {
      const current = await this.get('Pod', name);
      if (!isReady(current)) throw new Error(`pod ${this.name}/${name} is not ready`);
      return current;
    }, polling);
  }

  /** IPv4, then IPv6. Waits until the pod has them. */
  podIPs(name: string): Promise<string[]> {
    return eventually(async () => {
      const { status } = await this.get('Pod', name);
      if (!status.podIPs) throw new Error(`pod ${this.name}/${name} has no IP`);
      return status.podIPs.map(({ ip }: { ip: string }) => ip);
    });
  }

  /** The Events about the objects of this name. */
  events(name: string): Promise<Manifest[]> {
    return this.list('Event', { fieldSelector: `involvedObject.name=${name}` });
  }

  logs(name: string, container = 'app'): Promise<string> {
    return this.get('Pod', `${name}/log`, { container });
  }

  exec(name: string, argv: string[], options: ExecOptions & { container?: string } = {}): Promise<string> {
    const target = ['-n', this.name, name, '-c', options.container ?? 'app', ...(options.input ? ['-i'] : [])];
    return this.cluster.exec(['kubectl', 'exec', ...target, '--', ...argv], options);
  }

  /** A text file, as the container's user reads it. */
  readFile(name: string, path: string, container?: string): Promise<string> {
    return this.exec(name, ['cat', path], { container });
  }

  /** An entry of `podtls-trust`. */
  async trust(key = 'ca.crt'): Promise<string> {
    return eventually(async () => {
      const { data } = await this.get('ConfigMap', TRUST_CONFIG_MAP);
      if (!data?.[key]) throw new Error(`${this.name}/${TRUST_CONFIG_MAP} has no ${key}`);
      return data[key];
    });
  }

  /** A token like the sidecar's. `spec` replaces fields of the TokenRequest, such as `audiences` or `boundObjectRef`. */
  async token(name: string, spec: object = {}): Promise<string> {
    const { metadata, spec: podSpec } = await this.get('Pod', name);
    const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name, uid: metadata.uid };
    const path = `/api/v1/namespaces/${this.name}/serviceaccounts/${podSpec.serviceAccountName}/token`;
    const { status } = await this.call('POST', path, {
      spec: { audiences: [TOKEN_AUDIENCE], boundObjectRef, ...spec },
    });
    return status.token;
  }
}

export function isReady({ status }: Manifest): boolean {
  return status.conditions?.some((each: Manifest) => each.type === 'Ready' && each.status === 'True') ?? false;
}

/** Of each init container, then of each container. */
export function restartsOf({ status }: Manifest): number[] {
  return [...status.initContainerStatuses, ...status.containerStatuses].map(({ restartCount }) => restartCount);
}
