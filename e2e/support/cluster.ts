import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Api } from './api.ts';
import { connectionTo } from './connection.ts';
import type { Image } from './image-cache.ts';
import { withLock } from './lock.ts';
import { Namespace, type NamespaceOptions } from './namespace.ts';
import type { Network } from './network.ts';
import { attempt, type Outcome, outputOf, type RunOptions, run } from './run.ts';
import { ROOT } from './settings.ts';

export interface ExecOptions extends RunOptions {
  /** Milliseconds. */
  timeout?: number;
}

const SCRIPT = ['bash', join(ROOT, 'e2e/cluster/cluster')];

/** A running cluster: its API as the administrator, and programs inside its network. */
export class Cluster extends Api {
  readonly network: Network = this.connection.network;

  /** Starts a cluster in `dir`, unless one is running there. `env` holds the settings that e2e/cluster/cluster reads. */
  static async up(dir: string, env: Record<string, string> = {}): Promise<Cluster> {
    await run([...SCRIPT, 'up'], { env: { ...env, CLUSTER_DIR: dir } });
    return new Cluster(dir, env);
  }

  constructor(
    readonly dir: string,
    private readonly env: Record<string, string> = {},
  ) {
    super(connectionTo(dir));
  }

  /** A new namespace, removed after the test, or after the file when made outside a test. */
  namespace(options?: NamespaceOptions): Promise<Namespace> {
    return Namespace.create(this, this.connection, options);
  }

  /** Runs a program of this machine inside the cluster's network, and tells how it ended. */
  attempt(argv: string[], { timeout = 240_000, input, env }: ExecOptions = {}): Promise<Outcome> {
    // The limit is applied inside, because ending nsenter would leave its child running.
    const limited = ['timeout', '--kill-after=5', `${timeout / 1000}`, ...argv];
    return attempt([...SCRIPT, 'exec', ...limited], { input, env: { ...this.env, CLUSTER_DIR: this.dir, ...env } });
  }

  /** The same, for a program that must succeed. Gives its output. */
  async exec(argv: string[], options?: ExecOptions): Promise<string> {
    return outputOf(argv, await this.attempt(argv, options));
  }

  kubectl(...args: string[]): Promise<string> {
    return this.exec(['kubectl', '--cache-dir', join(this.dir, 'kubectl-cache'), ...args]);
  }

  helm(...args: string[]): Promise<string> {
    return this.exec(['helm', ...args]);
  }

  /** Puts an image on the node, once, and gives the name for a pod to use. */
  async load(pending: Image | Promise<Image>): Promise<string> {
    const { name, tag, archive } = await pending;
    const loaded = join(this.dir, `image-${tag}`);
    if (existsSync(loaded)) return name;
    await withLock(join(this.dir, 'images.lock'), async () => {
      if (existsSync(loaded)) return;
      await this.script('load', archive);
      writeFileSync(loaded, name);
    });
    return name;
  }

  /** Kills the API server and waits until the next one is ready. etcd stays. */
  restartApiServer(): Promise<void> {
    return this.script('restart-apiserver');
  }

  down(): Promise<void> {
    return this.script('down');
  }

  private async script(...args: string[]): Promise<void> {
    await run([...SCRIPT, ...args], { env: { ...this.env, CLUSTER_DIR: this.dir } });
  }
}
