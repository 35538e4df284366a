/** Keytabs from Active Directory: one user account for each principal. */
import { Client } from 'ldapts';
import type { AccountsStatus } from '../../../kube/resources.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { childController } from '../../../shared/process/abort.ts';
import { timestamp } from '../../../shared/process/clock.ts';
import { InvalidValue, messageOf } from '../../../shared/values/errors.ts';
import { type Claim, ConcurrencyLimiter } from '../../budgets/concurrency-limiter.ts';
import { topic } from '../../cache/topics.ts';
import { krb5Conf } from '../kerberos/realm.ts';
import type { KeytabSource, SourceContext, SourceKind, SourceState, SourceWatches, WatchContext } from '../source.ts';
import { unusable } from '../source.ts';
import { Accounts } from './accounts.ts';
import { Connection, type Dial } from './connection.ts';
import { writeKeytab } from './keytab.ts';
import { isUnused, keysOf, revisionOf, type Schedule, sweepIntervalMs } from './schedule.ts';
import { type DirectorySpec, directorySpec } from './spec.ts';
import { Store, type Stored } from './store.ts';
import { sweep } from './sweep.ts';

type Shared = SourceWatches & Pick<WatchContext, 'topics' | 'requeue'>;

const RETRY_MS = 5000;
const MAX_LISTED = 100;

export const activeDirectory = activeDirectoryOver((options) => new Client(options));

export function activeDirectoryOver(dial: Dial): SourceKind<DirectorySpec, Shared> {
  return {
    settings: directorySpec,
    description: { names: 'lasting', servesTls: false, managed: false },
    watch: ({ topics, requeue }) => ({ informers: [], topics, requeue }),
    open: (spec, context, shared) => new DirectorySource(spec, context, shared, dial),
  };
}

class DirectorySource implements KeytabSource {
  readonly delivers = 'keytab';
  readonly #spec: () => DirectorySpec;
  readonly #context: SourceContext;
  readonly #shared: Shared;
  readonly #connection: Connection;
  readonly #store: Store;
  readonly #accounts: Accounts;
  readonly #stop: AbortController;
  readonly #limiter = new ConcurrencyLimiter({
    what: 'requests to the directory',
    total: 6,
    perNamespace: 2,
    waiting: 1000,
  });
  readonly #offered = new Set<string>();
  #stored: Stored | undefined;
  #next = { version: '', at: 0 };
  #sweeping = false;
  /** Undefined until the first pass has ended. */
  #health: Pick<SourceState, 'problem' | 'warnings'> | undefined;

  constructor(spec: () => DirectorySpec, context: SourceContext, shared: Shared, dial: Dial) {
    this.#spec = spec;
    this.#context = context;
    this.#shared = shared;
    this.#connection = new Connection(spec, context, dial);
    this.#store = new Store(context);
    this.#accounts = new Accounts(spec, context);
    this.#stop = childController(context.signal);
  }

  /**
   * Reconciliation never waits for the directory. When a sweep ends, it triggers another reconciliation of the class.
   */
  async reconcile(): Promise<SourceState> {
    const before = this.#stored;
    try {
      this.#stored = await this.#store.read();
    } catch (error) {
      const message =
        error instanceof InvalidValue
          ? error.message
          : `the Secret ${this.#store.name} cannot be written: ${messageOf(error)}`;
      return unusable('SourceUnavailable', message);
    }
    if (!this.#stored) return { usable: false };
    // Each poll then asks for its revision, which also shows that its accounts are in use.
    if (this.#stored !== before) this.#shared.topics.publish(topic('class', this.#context.className));
    const isDue = this.#context.clock.now() >= this.#next.at || this.#next.version !== this.#connection.version;
    if (isDue && !this.#sweeping) void this.#sweep(this.#stored);
    return {
      usable: this.#health !== undefined,
      roots: [],
      ...this.#health,
      accounts: this.#describe(this.#stored.schedule),
      requeueAt: this.#sweeping ? undefined : this.#next.at,
    };
  }

  realm(): { name: string; krb5Conf: string } {
    return { name: this.#spec().realm, krb5Conf: krb5Conf(this.#spec()) };
  }

  revision(principals: string[]): string {
    for (const principal of principals) this.#offered.add(principal);
    return revisionOf(this.#ready().schedule, principals);
  }

  fetch(principals: string[], claim: Required<Claim>): Promise<Buffer> {
    const { namespace, signal } = claim;
    return this.#limiter.run(claim, async () => {
      const stored = this.#ready();
      const accounts = await this.#connection
        .use((directory) => this.#accounts.ensure(directory, stored, principals, namespace, signal))
        .catch((error) => {
          signal.throwIfAborted();
          throw new Refusal('KerberosFailed', this.#connection.explain(error));
        });
      const { seed, schedule } = stored;
      const now = this.#context.clock.now();
      return writeKeytab(
        accounts.flatMap((account) => keysOf(account, seed, schedule.generation, this.#spec().rotation, now)),
      );
    });
  }

  close(): void {
    this.#stop.abort();
  }

  #ready(): Stored {
    if (this.#stored) return this.#stored;
    throw new Refusal('ClassNotReady', `the Secret ${this.#store.name} is being made`);
  }

  async #sweep(stored: Stored): Promise<void> {
    const { clock } = this.#context;
    const { rotation } = this.#spec();
    const { version } = this.#connection;
    const parts = { accounts: this.#accounts, store: this.#store, offered: this.#offered, signal: this.#stop.signal };
    let pauseMs = sweepIntervalMs(rotation);
    this.#sweeping = true;
    try {
      const failures = await this.#connection.use((directory) =>
        sweep({ ...parts, directory, stored, rotation, clock }),
      );
      const warnings = failures.slice(0, 1).map(({ principal, error }) => ({
        type: 'KeysRotated',
        reason: 'ResetFailed',
        message: `accounts that keep an old key: ${failures.length}. For ${principal}, ${this.#connection.explain(error)}`,
      }));
      this.#health = { warnings };
    } catch (error) {
      this.#health = { problem: { reason: 'SourceUnavailable', message: this.#connection.explain(error) } };
      pauseMs = Math.min(pauseMs, RETRY_MS);
    }
    this.#sweeping = false;
    this.#next = { version, at: clock.now() + pauseMs };
    this.#shared.requeue();
  }

  #describe(schedule: Schedule): AccountsStatus {
    const { rotation } = this.#spec();
    const records = Object.entries(schedule.accounts).filter(([, { kvno }]) => kvno !== 0);
    const unused = records.filter(([name]) => isUnused(schedule, name, rotation));
    const listed = unused.slice(0, MAX_LISTED).map(([name, { usedAt }]) => ({
      name,
      principal: this.#accounts.known.get(name)?.principal,
      lastUsedAt: timestamp(usedAt),
    }));
    return {
      total: records.length,
      nextRotationAt: timestamp(schedule.announcedAt + rotation.period * 1000),
      unusedTotal: unused.length,
      ...(listed.length > 0 && { unused: listed }),
    };
  }
}
