/** The Secret that replicas share: the seed of all passwords, and the schedule. It outlives its class. */
import { randomBytes } from 'node:crypto';
import type { V1Secret } from '@kubernetes/client-node';
import { fromBase64, swapSecret } from '../../../kube/secrets.ts';
import { InvalidValue } from '../../../shared/values/errors.ts';
import type { SourceContext } from '../source.ts';
import { Seed } from './account.ts';
import { formatSchedule, newSchedule, type Schedule, scheduleSchema } from './schedule.ts';

export interface Stored {
  seed: Seed;
  schedule: Schedule;
}

const SEED_KEY = 'seed';
const SCHEDULE_KEY = 'schedule.json';
const MAX_CONFLICTS = 50;
const CONFLICT_PAUSE_MS = 100;

export class Store {
  readonly #context: SourceContext;
  readonly #ref: { namespace: string; name: string };
  #parsed: { secret: V1Secret; stored: Stored } | undefined;

  constructor(context: SourceContext) {
    this.#context = context;
    this.#ref = { namespace: context.settings.namespace, name: `podtls-directory-${context.className}` };
  }

  get name(): string {
    return `${this.#ref.namespace}/${this.#ref.name}`;
  }

  /** Undefined until the Secret is in the cache. Throws InvalidValue if it is damaged. */
  async read(): Promise<Stored | undefined> {
    const { own, cluster, clock } = this.#context;
    const secret = own.secret(this.#ref.name);
    if (secret) {
      if (this.#parsed?.secret !== secret) this.#parsed = { secret, stored: this.#parse(secret) };
      return this.#parsed.stored;
    }
    const texts = {
      [SEED_KEY]: randomBytes(32).toString('hex'),
      [SCHEDULE_KEY]: formatSchedule(newSchedule(clock.now())),
    };
    await swapSecret(cluster, this.#ref, undefined, texts);
    return undefined;
  }

  /** Applies `change` to the newest schedule, as often as it takes to store the result. */
  async update(change: (schedule: Schedule) => void): Promise<Schedule> {
    const { own, cluster, clock, signal } = this.#context;
    for (let conflicts = 0; conflicts < MAX_CONFLICTS && !signal.aborted; conflicts++) {
      const secret = own.secret(this.#ref.name);
      const { schedule } = this.#parse(secret);
      change(schedule);
      const written = await swapSecret(cluster, this.#ref, secret, { [SCHEDULE_KEY]: formatSchedule(schedule) }).catch(
        (error) => {
          throw new InvalidValue(`the Secret ${this.name} cannot be written: ${error.message}`);
        },
      );
      if (written) return schedule;
      await clock.sleep(CONFLICT_PAUSE_MS, signal);
    }
    throw new InvalidValue(`the Secret ${this.name} keeps changing, so it cannot be written`);
  }

  #parse(secret: V1Secret | undefined): Stored {
    const seed = fromBase64(secret?.data?.[SEED_KEY]).trim();
    try {
      const schedule = scheduleSchema.parse(JSON.parse(fromBase64(secret?.data?.[SCHEDULE_KEY])));
      if (/^[0-9a-f]{64}$/.test(seed)) return { seed: new Seed(seed), schedule };
    } catch {
      // The parser's message could quote the Secret.
    }
    throw new InvalidValue(`the Secret ${this.name} is damaged. podtls never replaces it: restore it from a backup`);
  }
}
