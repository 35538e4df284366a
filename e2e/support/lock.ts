import { spawn } from 'node:child_process';

/** Runs `work` while no other worker or run holds `file`. The lock ends with this process, however that ends. */
export async function withLock<T>(file: string, work: () => Promise<T>): Promise<T> {
  // Node has no flock(2). `cat` starts once the lock is taken, and holds it until its input closes.
  const holder = spawn('flock', [file, 'cat'], { stdio: ['pipe', 'pipe', 'inherit'] });
  try {
    await new Promise((resolve, reject) => {
      holder.on('error', reject).on('exit', () => reject(new Error(`could not lock ${file}`)));
      holder.stdout.once('data', resolve);
      holder.stdin.on('error', reject).write('\n');
    });
    return await work();
  } finally {
    holder.stdin.end();
  }
}
