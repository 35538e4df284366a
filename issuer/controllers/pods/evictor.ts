/** The one way in which podtls replaces a pod, whatever the cause: check the guards, claim a turn, and evict. */

import { ApiError, hasStatus } from '../../../kube/cluster.ts';
import { groupBy } from '../../../shared/values/list.ts';
import type { Owner, Pod } from '../../cache/objects.ts';
import type { Workloads } from '../../cache/workloads.ts';
import type { EventContent } from '../../events/reasons.ts';
import type { EventRecorder } from '../../events/recorder.ts';
import { type DueEviction, dueEvictions, isRoutine, type Plan } from '../../verdict/due.ts';
import { type Members, membersByOwner } from '../../verdict/members.ts';
import { groupsOf, MAX_TURNS, type Turn, type Wait, withTurn } from '../../verdict/turns.ts';
import { ReconcileLoop } from '../reconcile-loop.ts';
import { Attempts } from './attempts.ts';
import { EvictionGuards, type GuardContext } from './eviction-guards.ts';
import type { HealthController } from './health.ts';
import { CLAIM_MS, TurnEnder } from './turn-ender.ts';
import { TurnStore } from './turn-store.ts';

export interface EvictorContext extends GuardContext {
  workloads: Workloads;
  events: EventRecorder;
  health: HealthController;
}

type MembersOf = (owner: Owner | undefined) => Members;

const PASS_MS = 1000;
/** A namespace is left out of the passes for this long for each pod and Service that the last one had to look at. */
const REST_MS_PER_OBJECT = 0.25;
/** The pause before a blocked eviction is tried again. It shrinks as the certificate's expiry nears. */
const RETRY_MS = { least: 2000, most: 30_000, forTrust: 4000 };

export class Evictor {
  readonly loop = new ReconcileLoop('evictions', async () => this.#reconcile());
  readonly guards: EvictionGuards;
  readonly #context: EvictorContext;
  readonly #turns: TurnStore;
  readonly #ender: TurnEnder;
  /** By the pod's UID. */
  readonly #attempts: Attempts;
  /** By namespace. */
  readonly #restsUntil = new Map<string, number>();

  constructor(context: EvictorContext) {
    this.guards = new EvictionGuards(context);
    this.#context = context;
    this.#turns = new TurnStore(context, context.own);
    this.#ender = new TurnEnder(context, this.#turns, context.events.writer.limiter);
    this.#attempts = new Attempts(context);
  }

  /** It waits for no call about a pod, so that one namespace's slow evictions delay no other's. */
  #reconcile(): number {
    const { clock, workloads, health } = this.#context;
    const now = clock.now();
    this.#attempts.dropOld();
    this.#ender.dropOld();
    for (const [namespace, time] of this.#restsUntil) if (time <= now) this.#restsUntil.delete(namespace);
    if (workloads.pods.isStale) return now + PASS_MS;

    const planned = groupBy(health.replacements.values(), ({ pod }) => pod.namespace);
    const due = [...planned]
      .filter(([namespace]) => !this.#restsUntil.has(namespace))
      .map(([namespace, plans]) => [namespace, this.#dueIn(namespace, plans, now)] as const)
      .filter(([, evictions]) => evictions.length > 0);
    const turns = this.#turns.read();
    const members = this.#membersIn([...due.map(([namespace]) => namespace), ...turns.map((each) => each.namespace)]);
    for (const turn of turns) this.#ender.check(turn, members(turn.namespace)(turn.owner));
    for (const [namespace, evictions] of due) this.#startEvictions(evictions, members(namespace), turns);
    return now + PASS_MS;
  }

  /** Those that still have ports to try are left out, and their sidecars are asked to try them. */
  #dueIn(namespace: string, planned: Omit<Plan, 'groups'>[], now: number): DueEviction[] {
    const { workloads, health } = this.#context;
    if (!planned.some(({ replacements }) => replacements.some(({ earliestAt }) => earliestAt <= now))) return [];
    const facts = workloads.facts();
    let objects = 0;
    const plans = planned.map((plan) => {
      const services = facts.selectingServices(plan.pod).map(({ name }) => name);
      objects += 1 + services.length;
      return { ...plan, groups: groupsOf(plan.pod, services) };
    });
    this.#restsUntil.set(namespace, now + objects * REST_MS_PER_OBJECT);
    const due = dueEvictions(plans, now);
    for (const { pod, replacement } of due)
      if (replacement.tryPorts) health.note(pod, replacement.credential, { tryPorts: replacement.tryPorts });
    return due.filter(({ replacement }) => !replacement.tryPorts);
  }

  /** Tries the first of each group that the caches let through. `due` are those of one namespace, in their order. */
  #startEvictions(due: DueEviction[], membersOf: MembersOf, turns: Turn[]): void {
    const attempts = this.#attempts;
    const running = due.filter(({ pod }) => attempts.isRunning(pod.uid));
    const busyGroups = new Set(running.flatMap(({ groups }) => groups));
    const chosen: DueEviction[] = [];
    for (const eviction of due.filter(({ pod }) => attempts.isFree(pod.uid))) {
      const wait = this.guards.whyWait(eviction, membersOf(eviction.pod.owner), turns);
      if (wait) this.#noteWait(eviction, wait);
      if (wait || eviction.groups.some((group) => busyGroups.has(group))) continue;
      for (const group of eviction.groups) busyGroups.add(group);
      chosen.push(eviction);
    }
    // Thousands of blocked evictions must leave the namespace calls for its verdicts, and give each eviction its chance.
    chosen.sort((a, b) => attempts.freeAt(a.pod.uid) - attempts.freeAt(b.pod.uid));
    for (const eviction of chosen.slice(0, Math.max(MAX_TURNS.perNamespace - running.length, 0)))
      attempts.start(eviction.pod.uid, () => this.#replace(eviction));
  }

  /** Returns the pause before the next attempt. */
  async #replace(eviction: DueEviction): Promise<number> {
    try {
      const outcome = await this.#claimTurn(eviction);
      if (!outcome) return 0;
      if ('cause' in outcome) this.#noteWait(eviction, outcome);
      else await this.#evict(eviction, outcome);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      // After 404 and 409 the pod has gone by itself.
      if (!hasStatus(error, 404, 409)) this.#noteWait(eviction, { cause: error.message, since: 0 });
    }
    const { held } = eviction.replacement;
    if (!held) return RETRY_MS.forTrust;
    const leftMs = Math.abs(held.notAfter - this.#context.clock.now());
    return Math.min(Math.max(leftMs / 30, RETRY_MS.least), RETRY_MS.most);
  }

  /**
   * Checks every guard against the API server's present state, and then enters the eviction in the shared list.
   * Undefined if something has changed meanwhile, which the next pass will see.
   */
  async #claimTurn(eviction: DueEviction): Promise<Turn | Wait | undefined> {
    const { clock, cluster, events, health } = this.#context;
    const { pod, groups } = eviction;
    const { namespace, name, uid, owner } = pod;
    const [readAt, live] = await events.writer.limiter.run(
      { namespace, urgent: true },
      async () => [clock.now(), await this.guards.readLive(pod)] as const,
    );
    if (!live) return undefined;
    const whyWait = (turns: Turn[]): Wait | undefined =>
      this.guards.whyWait(eviction, this.#membersBeside(pod), turns, live);
    const wait = whyWait(this.#turns.read());
    if (wait) return wait;
    // A disruption budget that blocks the eviction then costs no write.
    await cluster.evict(pod, { dryRun: true });

    const turn = { namespace, pod: name, uid, at: clock.now(), owner, wanted: live.counts.wanted, groups };
    const isClaimed = await this.#turns.update((turns) => {
      const isStillPlanned = health.replacements.get(uid)?.pod.version === pod.version;
      return isStillPlanned && !whyWait(turns) ? withTurn(turns, turn) : undefined;
    });
    if (isClaimed && clock.now() - readAt < CLAIM_MS) return turn;
    if (isClaimed) this.#ender.giveBack(turn);
    return undefined;
  }

  async #evict(eviction: DueEviction, turn: Turn): Promise<void> {
    const { cluster, events } = this.#context;
    await cluster.evict(eviction.pod).catch((error) => {
      // After any other failure the eviction may have happened, and the turn must stand.
      if (error instanceof ApiError && error.status < 500) this.#ender.giveBack(turn);
      throw error;
    });
    await events.emit(eviction.pod, describeEviction(eviction));
  }

  /** A wait that is routine also ends the problem that an earlier one has been. */
  #noteWait(eviction: DueEviction, wait: Wait): void {
    const { clock, health } = this.#context;
    const evictionBlocked = isRoutine(eviction, wait, clock.now()) ? undefined : wait.cause;
    health.note(eviction.pod, eviction.replacement.credential, { evictionBlocked });
  }

  #membersBeside({ namespace, owner }: Pod): Members {
    const { clock, workloads } = this.#context;
    const pods = workloads.pods.values().filter((pod) => pod.owner?.uid === owner?.uid && pod.namespace === namespace);
    return membersByOwner(pods, clock.now())(owner);
  }

  #membersIn(namespaces: string[]): (namespace: string) => MembersOf {
    const { clock, workloads } = this.#context;
    const wanted = new Set(namespaces);
    const pods = wanted.size > 0 ? workloads.pods.values().filter(({ namespace }) => wanted.has(namespace)) : [];
    const byNamespace = [...groupBy(pods, ({ namespace }) => namespace)];
    const found = new Map(byNamespace.map(([namespace, some]) => [namespace, membersByOwner(some, clock.now())]));
    return (namespace) => found.get(namespace) ?? membersByOwner([], clock.now());
  }
}

function describeEviction({ pod, replacement: { cause, credential } }: DueEviction): EventContent {
  if (cause === 'renewal') {
    const message = `evicted, since the certificate that the app holds (credential "${credential}") expires soon`;
    return { reason: 'EvictedForRenewal', message };
  }
  const className = pod.credentials.find(({ name }) => name === credential)?.class;
  const message = `evicted, so that the app starts with the newest root of class ${className} (credential "${credential}")`;
  return { reason: 'EvictedForTrust', message };
}
