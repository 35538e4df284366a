/** Stands in for the kubelet: folders for volumes, and the real sidecar and gate, run in this process. */
import { fail } from 'node:assert';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { V1Pod } from '@kubernetes/client-node';
import { Registry } from 'prom-client';
import { refOf } from '../kube/cluster.ts';
import { CONFIG_MAPS, PODS } from '../kube/resources.ts';
import {
  DEFAULT_CREDENTIAL,
  ISSUER_CA_KEY,
  SIDECAR_NAME,
  TOKEN_AUDIENCE,
  TRUST_CONFIG_MAP,
} from '../shared/contract/names.ts';
import { CONFIG_ENV, type SidecarConfig } from '../shared/contract/sidecar-config.ts';
import { type Clock, systemClock } from '../shared/process/clock.ts';
import type { Log } from '../shared/process/log.ts';
import { InvalidValue } from '../shared/values/errors.ts';
import { discard } from '../sidecar/files/folders.ts';
import { filesDirectory } from '../sidecar/files/layout.ts';
import { waitAtGate } from '../sidecar/gate/gate.ts';
import { runSidecar } from '../sidecar/sidecar.ts';
import { eventually } from './eventually.ts';
import { LOOPBACK, type LocalPodtls } from './local-podtls.ts';

export interface SidecarRun {
  podIPs: string[];
  clock?: Clock;
  passwords?: Map<string, string>;
  log?: Log;
}

const NO_LOG: Log = { info() {}, warn() {}, error() {} };

export class LocalPod {
  readonly pod: V1Pod;
  /** The sidecar's frozen configuration, with this machine's folders and the issuer's local port. */
  readonly config: SidecarConfig;
  /** The running sidecar's metrics. */
  registry = new Registry();
  readonly #podtls: LocalPodtls;
  readonly #root: string;
  #running: { stop: AbortController; done: Promise<void> } | undefined;

  /** Stores an admitted pod, which has no IP yet, and prepares its volumes under `parent`. */
  static async create(podtls: LocalPodtls, admitted: V1Pod, parent = tmpdir()): Promise<LocalPod> {
    const trustRef = { namespace: admitted.metadata?.namespace, name: TRUST_CONFIG_MAP };
    const trust = await eventually(
      async () =>
        (await podtls.cluster.get(CONFIG_MAPS, trustRef)) ?? fail(`the ConfigMap ${TRUST_CONFIG_MAP} is missing`),
    );
    return new LocalPod(podtls, admitted, trust.data?.[ISSUER_CA_KEY] ?? '', parent);
  }

  private constructor(podtls: LocalPodtls, admitted: V1Pod, issuerTrust: string, parent: string) {
    const sidecar = admitted.spec?.initContainers?.find(({ name }) => name === SIDECAR_NAME);
    const frozen = sidecar?.env?.find(({ name }) => name === CONFIG_ENV)?.value;
    if (!frozen) throw new InvalidValue('the pod has no podtls sidecar');
    this.#podtls = podtls;
    this.#root = mkdtempSync(join(parent, 'podtls-pod-'));
    this.pod = podtls.cluster.put(PODS, admitted);

    const { issuer, credentials }: SidecarConfig = JSON.parse(frozen);
    this.config = {
      issuer: {
        host: issuer.host,
        port: podtls.issuerPort,
        address: LOOPBACK,
        roots: issuer.roots,
        withoutDns: true,
        caFile: this.#file('issuer-ca.crt', issuerTrust),
        tokenFile: this.#file('token', podtls.cluster.tokenFor(this.pod, TOKEN_AUDIENCE)),
        addressFile: this.#file('issuer-address', LOOPBACK),
      },
      stateDirectory: this.#folder('state'),
      credentials: credentials.map((each) => ({
        ...each,
        directory: this.#folder(`volume-${each.request.credential}`),
      })),
    };
  }

  /** The folder that the app would have mounted. */
  directory(credential = DEFAULT_CREDENTIAL): string {
    return filesDirectory(join(this.#root, `volume-${credential}`));
  }

  /** Tells the API server, as the kubelet does a little after the sidecar has started. */
  async reportIPs(ips: string[]): Promise<void> {
    const { cluster } = this.#podtls;
    const stored = await cluster.get(PODS, refOf(this.pod));
    cluster.put(PODS, { ...stored, status: { phase: 'Running', podIPs: ips.map((ip) => ({ ip })) } });
  }

  startSidecar({ podIPs, clock = systemClock, passwords = new Map(), log = NO_LOG }: SidecarRun): void {
    const stop = new AbortController();
    const { config } = this;
    const registry = new Registry();
    this.registry = registry;
    this.#running = {
      stop,
      done: runSidecar({ config, podIPs, passwords, registry, clock, logWith: () => log, signal: stop.signal }),
    };
  }

  async stopSidecar(): Promise<void> {
    this.#running?.stop.abort();
    await this.#running?.done;
  }

  /** Undefined once the app may start, or else why it may not. */
  gate(podIPs: string[], timeoutMs: number): Promise<string | undefined> {
    return waitAtGate(this.config, podIPs, systemClock, timeoutMs);
  }

  async remove(): Promise<void> {
    await this.stopSidecar();
    await this.#podtls.cluster.delete(PODS, refOf(this.pod));
    // The app's folders are unwritable by their mode.
    for (const { directory } of this.config.credentials) discard(directory, this.#root);
    rmSync(this.#root, { recursive: true, force: true });
  }

  #file(name: string, content: string): string {
    writeFileSync(join(this.#root, name), content);
    return join(this.#root, name);
  }

  #folder(name: string): string {
    mkdirSync(join(this.#root, name));
    return join(this.#root, name);
  }
}
