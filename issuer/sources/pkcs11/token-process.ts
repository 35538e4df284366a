import { type ChildProcess, fork } from 'node:child_process';
import type { Clock } from '../../../shared/process/clock.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import type { TokenAnswer, TokenCall } from './messages.ts';

const TIMEOUT_MS = 10_000;

export class TokenHung extends Error {}

/** The issuer's end of main.ts. A process that stops answering is killed, and every call to it fails. */
export class TokenProcess {
  readonly #child: ChildProcess;
  readonly #waiting: { resolve(value: Buffer): void; reject(error: Error): void }[] = [];
  readonly #clock: Clock;
  #timer: AbortController | undefined;
  #ended: Error | undefined;
  #closing = false;

  constructor(program: string, clock: Clock) {
    this.#clock = clock;
    // The module's own output is dropped, since a vendor's trace can hold the PIN.
    this.#child = fork(program, {
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    })
      .on('message', (answer: TokenAnswer) => this.#answered(answer))
      .on('error', (error) => this.#end(new Error(`the module's process failed: ${messageOf(error)}`)))
      .on('exit', (code, signal) => this.#end(new Error(`the module's process ended with ${signal ?? code}`)));
  }

  call(call: TokenCall): Promise<Buffer> {
    if (this.#ended) return Promise.reject(this.#ended);
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ resolve, reject }) === 1) this.#startTimer();
      this.#child.send(call);
    });
  }

  /** Calls that were made before still get their answers. */
  close(): void {
    this.#closing = true;
    if (this.#waiting.length > 0 || this.#ended || !this.#child.connected) return;
    this.#child.disconnect();
    this.#startTimer();
  }

  #answered(answer: TokenAnswer): void {
    this.#timer?.abort();
    const caller = this.#waiting.shift();
    if ('error' in answer) caller?.reject(new Error(answer.error));
    else caller?.resolve(answer.value ?? Buffer.alloc(0));
    if (this.#waiting.length > 0) this.#startTimer();
    else if (this.#closing) this.close();
  }

  /** The timeout runs for the oldest call alone, so a slow token with a queue does not count as hung. */
  #startTimer(): void {
    this.#timer?.abort();
    this.#timer = new AbortController();
    const { signal } = this.#timer;
    void this.#clock.sleep(TIMEOUT_MS, signal).then(() => {
      if (!signal.aborted) this.#end(new TokenHung(`no answer within ${TIMEOUT_MS / 1000}s`));
    });
  }

  #end(cause: Error): void {
    this.#ended ??= cause;
    this.#timer?.abort();
    this.#child.kill('SIGKILL');
    for (const { reject } of this.#waiting.splice(0)) reject(this.#ended);
  }
}
