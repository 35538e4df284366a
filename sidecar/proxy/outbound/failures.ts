/** Which failures of one `podtls.io/connect` route reach the pod's condition, and with what fix. */
import type { ConnectRoute } from '../../../shared/contract/proxy.ts';
import type { Clock } from '../../../shared/process/clock.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { LastingProblem } from '../lasting-problem.ts';

/** An app may start before its server. */
const SERVER_START_MS = 15_000;
const MAX_CAUSE_LENGTH = 300;

const FIXES: [code: RegExp, fix: string][] = [
  [/ALTNAME/, "dial a name that the server's certificate has, such as SERVICE.NAMESPACE.svc"],
  [/EXPIRED$|NOT_YET_VALID/, "renew the certificate, and check both nodes' clocks"],
  [/_ALERT_/, "have the server trust this pod's class, and allow that class the usage client"],
  [
    /^UNABLE_TO|SELF_SIGNED|^CERT_|^INVALID_/,
    "use the server's class, or add its root to the additionalTrust of this pod's class",
  ],
  [/^ERR_SSL_/, "name the server's TLS port, with /postgres if the server is PostgreSQL"],
];
const GENERAL_FIX = 'check the host and the port, and that the server speaks TLS there';

export class ConnectFailures {
  readonly #route: ConnectRoute;
  readonly #clock: Clock;
  readonly #refused: LastingProblem;
  #hasEverWorked = false;
  #neverReached: { message: string; since: number } | undefined;

  constructor(route: ConnectRoute, clock: Clock) {
    this.#route = route;
    this.#clock = clock;
    this.#refused = new LastingProblem(clock);
  }

  /** A server that is down is not this pod's problem, unless it has never been up: then the annotation is likely wrong. */
  get problem(): string | undefined {
    const { message, since = Infinity } = this.#neverReached ?? {};
    return this.#refused.message ?? (this.#clock.elapsed() - since >= SERVER_START_MS ? message : undefined);
  }

  worked(): void {
    this.#hasEverWorked = true;
    this.#neverReached = undefined;
    this.#refused.worked();
  }

  /** Gives the cause. */
  failed(error: unknown, isReached: boolean): string {
    const { code = '', reason } = error as { code?: string; reason?: string };
    // The server chooses the names that this text quotes.
    const cause = (reason ?? (messageOf(error) || code)).replace(/[^ -~]+/g, ' ').slice(0, MAX_CAUSE_LENGTH);
    const fix = isReached ? FIXES.find(([pattern]) => pattern.test(code))?.[1] : undefined;
    const { localPort, host, port } = this.#route;
    const message = `local port ${localPort} gets no verified connection to ${host}, port ${port}: ${cause}. Fix: ${fix ?? GENERAL_FIX}`;
    if (fix) this.#refused.failed(message);
    else if (!this.#hasEverWorked) this.#neverReached ??= { message, since: this.#clock.elapsed() };
    return cause;
  }
}
