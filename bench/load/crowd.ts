/** Simulated sidecars. Each has its own token and connection, holds its long poll, and retries by the sidecar's rule. */
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { eventually } from '../../e2e/support/eventually.ts';
import { MAX_WAIT_SECONDS, type Offer } from '../../shared/contract/protocol.ts';
import { retryDelayMs } from '../../sidecar/renewal/schedule.ts';
import { inParallel } from '../sampling.ts';
import type { App } from './app.ts';
import { type Answer, Client, Unexpected } from './client.ts';
import type { Fleet, Member } from './fleet.ts';
import type { Podtls } from './programs.ts';
import { askCertificate, askOffer, csrFor } from './protocol.ts';

const STARTING_AT_ONCE = 64;
/** With the default lifetime, no renewal falls within a run. */
const RENEWAL_MS = 16 * 3_600_000;

export interface Sidecar {
  pod: Member;
  client: Client;
  offer?: Offer;
  renewAt: number;
  /** Without it, the sidecar reports nothing. */
  app?: App;
  /** Breaks off the poll that is open. */
  poll?: AbortController;
}

/** For pods whose apps start, and whose sidecars report on them. */
export interface Apps {
  newApp(): App;
  kubelet: Pick<Fleet, 'start'>;
}

export class Crowd {
  readonly sidecars: Sidecar[] = [];
  /** Answers that were neither an offer nor a certificate. */
  readonly refusals: Answer[] = [];
  /** The pods whose offer changed while they waited. */
  readonly changed: string[] = [];
  /** How long after its time each renewal was done. */
  readonly renewalDelaysMs: number[] = [];
  /** Calls that broke off while a renewal was due. */
  brokenRenewals = 0;
  /** When each pod that had lost its connection was next answered. */
  readonly returnedAt: number[] = [];
  private readonly gone = new Set<Sidecar>();

  /** Like a Service, each new connection goes to any one of `replicas`. */
  constructor(
    public replicas: Podtls[],
    private readonly firstRenewalMs = (): number => RENEWAL_MS,
  ) {}

  /** Resolves when every pod has its certificate, and has sent its long poll. */
  async join(pods: Member[], apps?: Apps, atOnce = STARTING_AT_ONCE): Promise<void> {
    await inParallel(pods, atOnce, async (pod) => {
      const { server, peer } = this.anyReplica();
      const client = new Client(server.port, peer);
      const app = apps?.newApp();
      const sidecar: Sidecar = { pod, client, app, renewAt: Infinity };
      // On a busy machine a handshake can time out, and a real sidecar then tries again.
      await eventually(async () => {
        sidecar.offer = await askOffer(client, pod, undefined, 0, app?.forPoll());
        await renew(sidecar);
        app?.offered(sidecar.offer as Offer);
      });
      sidecar.renewAt = Date.now() + this.firstRenewalMs();
      if (app) app.pollAgain = () => sidecar.poll?.abort();
      void this.keep(sidecar);
      await apps?.kubelet.start(pod);
    });
  }

  /** Adds a pod whose app waits for its first files. */
  arrive(pod: Member): void {
    const { server, peer } = this.anyReplica();
    void this.keep({ pod, client: new Client(server.port, peer), renewAt: Infinity });
  }

  /** Waits until the replicas themselves say that they hold this many polls. */
  async held(count = this.sidecars.length): Promise<void> {
    const holding = (): Promise<number[]> =>
      Promise.all(this.replicas.map(({ metric }) => metric('podtls_held_polls')));
    await eventually(async () => (await holding()).reduce((a, b) => a + b) >= count, { interval: 100 });
  }

  /** Takes some pods away, or all. */
  leave(count = this.sidecars.length): void {
    for (const sidecar of this.sidecars.splice(0, count)) {
      this.gone.add(sidecar);
      sidecar.client.close();
    }
  }

  private async keep(sidecar: Sidecar): Promise<void> {
    this.sidecars.push(sidecar);
    // In a real cluster the polls end evenly over time, and not all together a minute after the start.
    let longestWait = Math.random() * MAX_WAIT_SECONDS;
    for (let failures = 0; !this.gone.has(sidecar); longestWait = MAX_WAIT_SECONDS) {
      try {
        await this.advance(sidecar, failures > 0 ? 0 : longestWait);
        if (failures > 0) this.returnedAt.push(Date.now());
        failures = 0;
      } catch (error) {
        if (this.gone.has(sidecar)) return;
        const refusal = error instanceof Unexpected ? error.answer : undefined;
        if (refusal) this.refusals.push(refusal);
        else if (Date.now() >= sidecar.renewAt) this.brokenRenewals++;
        const left = sidecar.offer && { untilRenewalMs: sidecar.renewAt - Date.now(), untilExpiryMs: Infinity };
        await sleep(retryDelayMs(++failures, left, Number(refusal?.retryAfter ?? 0) * 1000));
        sidecar.client.port = this.anyReplica().server.port;
      }
    }
  }

  /** After a failure the sidecar forgets its offer, and so is answered at once: `longestWait` is then 0. */
  private async advance(sidecar: Sidecar, longestWait: number): Promise<void> {
    const { pod, offer: before, renewAt, app } = sidecar;
    const dueAt = (): number => Math.min(renewAt, app?.earlyRenewalAt ?? Infinity);
    const waitSeconds = Math.min(Math.max(dueAt() - Date.now(), 0) / 1000, longestWait);
    const known = longestWait > 0 ? before?.version : undefined;
    sidecar.offer = (await this.poll(sidecar, known, waitSeconds)) ?? before;
    const hasChanged = !isDeepStrictEqual(sidecar.offer?.grant, before?.grant);
    const isDue = Date.now() >= dueAt();
    if (hasChanged || isDue) await renew(sidecar);
    if (sidecar.offer) app?.offered(sidecar.offer);
    if (hasChanged) this.changed.push(pod.name);
    if (Date.now() < renewAt || !isDue) return;
    this.renewalDelaysMs.push(Date.now() - renewAt);
    sidecar.renewAt = Date.now() + RENEWAL_MS;
  }

  /** A poll that is broken off takes its connection with it, so the next call may go to another replica. */
  private async poll(sidecar: Sidecar, known: string | undefined, waitSeconds: number): Promise<Offer | undefined> {
    const { client, pod, app } = sidecar;
    const poll = new AbortController();
    poll.signal.onabort = () => client.close();
    sidecar.poll = poll;
    try {
      return await askOffer(client, pod, known, waitSeconds, app?.forPoll());
    } catch (error) {
      if (!poll.signal.aborted) throw error;
      client.port = this.anyReplica().server.port;
      return undefined;
    } finally {
      sidecar.poll = undefined;
    }
  }

  private anyReplica(): Podtls {
    return this.replicas[Math.floor(Math.random() * this.replicas.length)] as Podtls;
  }
}

async function renew({ client, pod, offer, app }: Sidecar): Promise<void> {
  const answer = await askCertificate(client, pod, await csrFor(offer));
  app?.published(JSON.parse(answer).chains[0]);
}
