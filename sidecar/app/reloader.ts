/** After each change of the files, has the app reload them, and confirms that it did. */

import type { Reload } from '../../shared/contract/sidecar-config.ts';
import { childController } from '../../shared/process/abort.ts';
import { keepTrying } from '../../shared/process/waiting.ts';
import { messageOf } from '../../shared/values/errors.ts';
import { sameMembers } from '../../shared/values/list.ts';
import type { Context } from '../context.ts';
import type { Published } from '../files/record.ts';
import { evictionTime } from '../renewal/schedule.ts';
import { FailureReporter } from './reload/failure-reporter.ts';
import type { Loaded, ReloadJob, ReloadMethod } from './reload/method.ts';
import { RELOAD_METHODS } from './reload/table.ts';
import { createVerifiers, type Verifier } from './verifier.ts';

const LOADED_FILE = 'loaded';

export class Reloader {
  readonly #context: Context;
  readonly #verifiers: Verifier[];
  readonly #failures: FailureReporter;
  readonly #reloaded: () => void;
  #pending: AbortController | undefined;

  /** `reloaded` is called when the running app has reloaded the present files. */
  constructor(context: Context, reloaded: () => void) {
    this.#context = context;
    this.#reloaded = reloaded;
    this.#verifiers = createVerifiers(context);
    this.#failures = new FailureReporter(context);
  }

  /** Called for new files, and for those kept across a restart. It cancels a reload that is pending for earlier files. */
  changed(published: Published): void {
    const { signal, log } = this.#context;
    this.#pending?.abort();
    this.#pending = childController(signal);
    this.#follow(published, this.#pending.signal).catch((error) =>
      log.error({ error: messageOf(error) }, 'cannot follow up on new files'),
    );
  }

  async #follow({ generation, material }: Published, signal: AbortSignal): Promise<void> {
    const { config, state, podIPs } = this.#context;
    const pair = material.pairs.find(({ host }) => host === undefined);
    const current: Loaded = { generation, podIPs, notAfter: pair?.notAfter, evictAt: pair && evictionTime(pair) };
    const remember = (): void => state.write(LOADED_FILE, JSON.stringify(current));
    const loaded: Loaded | null = JSON.parse(state.read(LOADED_FILE) || 'null');

    // In a new sandbox the app has yet to start, and will read these files by itself.
    const isFirst = !loaded || !sameMembers(loaded.podIPs, podIPs);
    if (isFirst) remember();
    const reload = async (): Promise<void> => {
      if (isFirst || !config.reload || loaded.generation === generation) return;
      if (!(await this.#reload(config.reload, { context: this.#context, loaded, pair, signal }))) return;
      this.#reloaded();
      remember();
      void this.#failures.succeeded();
    };
    const told = reload();
    await Promise.all([told, ...this.#verifiers.map((verifier) => pair && verifier.confirm(pair, told, signal))]);
  }

  /** Whether the app now has the new files. */
  async #reload(setting: Reload, job: ReloadJob): Promise<boolean> {
    const { clock, log, metrics } = this.#context;
    const { signal } = job;
    const method: ReloadMethod = RELOAD_METHODS[setting.kind];
    if (method.whenDue && !(await method.whenDue(job))) return false;
    let lastFailure = '';
    const attempt = async (): Promise<boolean> => {
      try {
        await method.attempt(setting, job);
        metrics.reload('success');
        log.info({}, 'reload sent');
        return true;
      } catch (error) {
        if (signal.aborted) return false;
        metrics.reload('failure');
        if (messageOf(error) !== lastFailure)
          log.warn({ error: messageOf(error) }, 'reload failed, and will be retried');
        lastFailure = messageOf(error);
        // The issuer records a refused eviction itself.
        if (method.loadsFiles) await this.#failures.failed(lastFailure);
        return false;
      }
    };
    await keepTrying(attempt, method.maxPauseMs, clock, signal);
    return method.loadsFiles && !signal.aborted;
  }
}
