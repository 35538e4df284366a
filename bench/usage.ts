/** What a process uses, from /proc. */
import { readdirSync, readFileSync } from 'node:fs';

/** User and system time of all its threads, the garbage collector's and the compiler's included. */
export function cpuMicros(pid: number): number {
  const ofThread = (thread: string): number => Number(procFile(pid, `task/${thread}/schedstat`).split(' ')[0]);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + ofThread(thread), 0) / 1000;
}

/** `RssAnon` is private, `RssFile` is shared with all who run the same program, and `VmHWM` is the peak of their sum. */
export function memoryMiB(pid: number, field: 'RssAnon' | 'RssFile' | 'VmHWM'): number {
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(procFile(pid, 'status'))?.[1] ?? 0) / 1024;
}

/** Empty for a process or thread that has ended. */
export function procFile(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}
