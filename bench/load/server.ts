/** A program under measurement, as a process of its own on loopback. */
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { eventually } from '../../e2e/support/eventually.ts';
import { cpuMicros } from '../usage.ts';

export const LOOPBACK = '127.0.0.1';

const running = new Set<Server>();
/** Below the ephemeral range, and in a network that is ours alone. */
let lastPort = 20_000;

export function freePort(): number {
  return ++lastPort;
}

export interface ServerOptions {
  argv: string[];
  port: number;
  /** The cluster's folder. The server's output goes to a file in its `log/`. */
  dir: string;
  env?: Record<string, string>;
  /** To be stopped gently, because it has a profile to write. */
  profiled?: boolean;
}

export class Server {
  readonly port: number;
  readonly pid: number;
  readonly log: string;
  private readonly child: ChildProcess;
  private readonly ended: Promise<unknown>;
  private readonly profiled?: boolean;

  /** Resolves once it listens. */
  static async start(options: ServerOptions): Promise<Server> {
    const server = new Server(options);
    const accepts = async (): Promise<void> => {
      const socket = connect(server.port, LOOPBACK);
      await once(socket, 'connect').finally(() => socket.destroy());
    };
    await eventually(async () => server.hasEnded || (await accepts()), { interval: 20 });
    if (server.hasEnded) throw new Error(`${options.argv.join(' ')} has ended: see ${server.log}`);
    return server;
  }

  private constructor({ argv: [program = '', ...args], port, dir, env, profiled }: ServerOptions) {
    this.port = port;
    this.profiled = profiled;
    this.log = join(dir, `log/bench-${port}.log`);
    const output = openSync(this.log, 'w');
    this.child = spawn(program, args, { env: { PATH: process.env.PATH, ...env }, stdio: ['ignore', output, output] });
    closeSync(output);
    this.pid = this.child.pid ?? 0;
    this.ended = once(this.child, 'exit');
    running.add(this);
  }

  get hasEnded(): boolean {
    return this.child.exitCode !== null || this.child.signalCode !== null;
  }

  /** The CPU time that the server spends while `work` runs, and what `work` gives. */
  async cpuDuring<T>(work: () => Promise<T>): Promise<[micros: number, outcome: T]> {
    const before = cpuMicros(this.pid);
    const outcome = await work();
    return [cpuMicros(this.pid) - before, outcome];
  }

  async stop(signal: NodeJS.Signals = this.profiled ? 'SIGTERM' : 'SIGKILL'): Promise<void> {
    running.delete(this);
    this.child.kill(signal);
    await this.ended;
  }
}

// Also after a crash: `stop` sends its signal before it first waits.
process.on('exit', () => void stopServers());

export async function stopServers(): Promise<void> {
  await Promise.all([...running].map((server) => server.stop()));
}
