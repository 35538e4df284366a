import { execFile } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from './settings.ts';

export interface RunOptions {
  input?: string | Buffer;
  /** Added to this process's environment. */
  env?: Record<string, string>;
}

export interface Outcome {
  code: number;
  stdout: string;
  stderr: string;
}

/** Runs a program in the project's root, with no shell, and tells how it ended. */
export function attempt([program = '', ...args]: string[], { input, env }: RunOptions = {}): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    const options = { cwd: ROOT, env: { ...process.env, ...env }, maxBuffer: 256 * 2 ** 20 };
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      if (typeof error?.code === 'string') reject(error);
      else resolve({ code: error ? (error.code ?? 128) : 0, stdout, stderr });
    });
    // A program may end without reading its input.
    child.stdin?.on('error', () => {}).end(input);
  });
}

/** The output of a program that must succeed. */
export async function run(argv: string[], options?: RunOptions): Promise<string> {
  return outputOf(argv, await attempt(argv, options));
}

export function outputOf(argv: string[], { code, stdout, stderr }: Outcome): string {
  if (code !== 0) throw new Error(`${argv.join(' ')} ended with ${code}\n${stderr}${stdout.slice(-2000)}`);
  return stdout;
}

/** The folder in which a program is installed, with its `bin` and `lib`. */
export async function homeOf(program: string): Promise<string> {
  const [path = ''] = await tools(program);
  return dirname(dirname(realpathSync(path)));
}

/** The paths of programs on this machine. Those that e2e/tools knows are installed when missing. */
export async function tools(...names: string[]): Promise<string[]> {
  return (await run(['bash', join(ROOT, 'e2e/tools'), ...names])).split('\n').filter(Boolean);
}
