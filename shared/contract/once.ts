/**
 * `podtls.io/mode: once`. The init container leaves each certificate's expiry in its termination message. The kubelet copies
 * that into the pod's status, where every issuer replica, `podtls explain` and `kubectl describe` read it.
 */
import { timestamp } from '../process/clock.ts';
import { SIDECAR_NAME } from './names.ts';

export const TERMINATION_MESSAGE_FILE = '/dev/termination-log';

/** When each credential's first certificate expires. One without a certificate is left out. */
export type Expiries = Map<string, number>;

/** The kubelet keeps no more of a termination message. */
const MAX_MESSAGE_LENGTH = 4096;
const LINE = /^podtls credential "([-a-z0-9]{1,63})" expires at (\S+)$/gm;

export function formatExpiries(expiries: Expiries): string {
  return [...expiries].map(([name, time]) => `podtls credential "${name}" expires at ${timestamp(time)}\n`).join('');
}

interface StoredPod {
  spec?: { initContainers?: { name: string; restartPolicy?: string }[] };
  status?: {
    initContainerStatuses?: {
      name: string;
      state?: {
        running?: { startedAt?: Date | string };
        terminated?: { exitCode: number; finishedAt?: Date | string; message?: string };
      };
    }[];
  };
}

/** How far the init container has come. Times are by the node's clock. */
export interface OnceProgress {
  /** Set while it waits for the files. */
  runningSince?: number;
  /** Set once it has written them. */
  written?: { at: number; expiries: Expiries };
}

/** Undefined for a pod with a sidecar, or with no container of ours. */
export function onceProgressOf({ spec, status }: StoredPod): OnceProgress | undefined {
  const container = spec?.initContainers?.find(({ name }) => name === SIDECAR_NAME);
  if (!container || container.restartPolicy === 'Always') return undefined;
  const { running, terminated } = status?.initContainerStatuses?.find(({ name }) => name === SIDECAR_NAME)?.state ?? {};
  if (running?.startedAt) return { runningSince: new Date(running.startedAt).getTime() };
  if (terminated?.exitCode !== 0) return {};
  const lines = [...(terminated.message ?? '').slice(0, MAX_MESSAGE_LENGTH).matchAll(LINE)];
  const times = lines.map(([, name = '', time = '']) => [name, Date.parse(time)] as const);
  const expiries = new Map(times.filter(([, time]) => Number.isFinite(time)));
  return { written: { at: new Date(terminated.finishedAt ?? 0).getTime(), expiries } };
}
