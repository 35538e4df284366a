/** Says when the app behind the proxy cannot be reached, and why. */
import type { AppStatus } from '../../../shared/contract/protocol.ts';
import type { Clock } from '../../../shared/process/clock.ts';
import { readSocketTable, type SocketRow } from '../../app/socket-table.ts';
import { LastingProblem } from '../lasting-problem.ts';
import { LOOPBACK } from '../port.ts';
import type { AppPort } from './app.ts';

/** How long an app may take to open its port while no client waits for it: once the pod is Ready, and while it is not. */
const START_MS = { ready: 20_000, running: 180_000, waiting: Infinity };
/** An app that restarts closes its port for a moment. */
const CLOSED_MS = 3000;
const LOOK_MS = 1000;

export class AppWatch {
  readonly #ports: AppPort[];
  readonly #isHeld: boolean;
  readonly #clock: Clock;
  readonly #problem: LastingProblem;
  #app: AppStatus & { since: number } = { phase: 'waiting', restarts: 0, since: 0 };
  #initRestarts = 0;
  #closedSince = Infinity;
  #lookedAt = -Infinity;

  /** `isHeld` says that the sidecar keeps the app's ports closed on the pod's IPs. */
  constructor(ports: AppPort[], isHeld: boolean, clock: Clock) {
    this.#ports = ports;
    this.#isHeld = isHeld;
    this.#clock = clock;
    this.#problem = new LastingProblem(clock);
  }

  /** Takes what the API server knows about the app. */
  offered({ isInitializing, restarts, ...status }: AppStatus): void {
    if (isInitializing) this.#initRestarts = restarts;
    const phase = isInitializing ? 'waiting' : status.phase;
    const since = phase === this.#app.phase ? this.#app.since : this.#clock.elapsed();
    this.#app = { phase, restarts: restarts - this.#initRestarts, since };
  }

  problem(): string | undefined {
    const now = this.#clock.elapsed();
    if (now - this.#lookedAt < LOOK_MS) return this.#problem.message;
    this.#lookedAt = now;
    const unseen = this.#ports.filter(({ isListening }) => !isListening);
    const listening = unseen.length > 0 ? readSocketTable().filter(({ isListening }) => isListening) : [];
    for (const port of unseen) port.lookIn(listening);
    const missed = this.#missedPort(now);
    this.#closedSince = missed ? Math.min(this.#closedSince, now) : Infinity;
    if (!missed) this.#problem.worked();
    else if (now - this.#closedSince >= CLOSED_MS) this.#problem.failed(this.#explain(missed, listening));
    return this.#problem.message;
  }

  /** An app may open one of several ports only at times, as a leader does. Such a port counts once a client has missed it. */
  #missedPort(now: number): AppPort | undefined {
    const { phase, restarts, since } = this.#app;
    const closed = this.#ports.filter(({ isListening }) => !isListening);
    const hasHadTime = restarts > 0 || now - since >= START_MS[phase];
    const failed = closed.find(({ hasFailedClient }) => hasFailedClient && (hasHadTime || phase === 'ready'));
    return failed ?? (hasHadTime && closed.length === this.#ports.length ? closed[0] : undefined);
  }

  #explain({ port, hosts }: AppPort, listening: SocketRow[]): string {
    const loopback = LOOPBACK.find((host) => hosts.includes(host));
    const other = LOOPBACK.find((host) => listening.some(({ local }) => local.ip === host && local.port === port));
    if (other && !hosts.includes(other)) {
      return `the app listens on port ${port} of ${other} only, and the pod has no IP of that family to dial it from. Fix: have the app listen on ${loopback}`;
    }
    const held = this.#isHeld
      ? ` The sidecar holds that port on the pod's IPs, so that nobody gets round the proxy, and an app that listens on every address fails with "address already in use".`
      : '';
    return `the app does not accept connections on port ${port} of loopback.${held} Fix: have the app listen on ${loopback}, port ${port}, or correct the port in podtls.io/proxy`;
  }
}
