/**
 * `podtls.io/mode: once`. The init container leaves what it wrote in its termination message. The kubelet copies
 * that into the pod's status, where every issuer replica, `podtls explain` and `kubectl describe` read it.
 */
import { timestamp } from '../process/clock.ts';
import { SIDECAR_NAME } from './names.ts';

export const TERMINATION_MESSAGE_FILE = '/dev/termination-log';

/** What the init container wrote for one credential. Release 0.2.0 noted only the expiry. */
export interface WrittenFiles {
  /** Of the certificate that expires first. Both are absent without a certificate. */
  notAfter?: number;
  serial?: string;
  /** The `bundleDigest` of the class's bundle. */
  bundle?: string;
}

/** The kubelet keeps no more of a termination message. */
const MAX_MESSAGE_LENGTH = 4096;
const LINE = /^podtls credential "([-a-z0-9]{1,63})" (expires at|has the serial|has the bundle) (\S{1,64})$/gm;

export function formatWritten(written: Map<string, WrittenFiles>): string {
  return [...written]
    .flatMap(([name, { notAfter, serial, bundle }]) =>
      Object.entries({
        'expires at': notAfter && timestamp(notAfter),
        'has the serial': serial,
        'has the bundle': bundle,
      })
        .filter(([, value]) => value)
        .map(([words, value]) => `podtls credential "${name}" ${words} ${value}\n`),
    )
    .join('');
}

function parseWritten(message: string): Map<string, WrittenFiles> {
  const written = new Map<string, WrittenFiles>();
  for (const [, name = '', words, value = ''] of message.slice(0, MAX_MESSAGE_LENGTH).matchAll(LINE)) {
    const files = written.get(name) ?? {};
    if (words === 'has the serial') files.serial = value;
    else if (words === 'has the bundle') files.bundle = value;
    else if (Number.isFinite(Date.parse(value))) files.notAfter = Date.parse(value);
    written.set(name, files);
  }
  return written;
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
  written?: { at: number; credentials: Map<string, WrittenFiles> };
}

/** Undefined for a pod with a sidecar, or with no container of ours. */
export function onceProgressOf({ spec, status }: StoredPod): OnceProgress | undefined {
  const container = spec?.initContainers?.find(({ name }) => name === SIDECAR_NAME);
  if (!container || container.restartPolicy === 'Always') return undefined;
  const { running, terminated } = status?.initContainerStatuses?.find(({ name }) => name === SIDECAR_NAME)?.state ?? {};
  if (running?.startedAt) return { runningSince: new Date(running.startedAt).getTime() };
  if (terminated?.exitCode !== 0) return {};
  const at = new Date(terminated.finishedAt ?? 0).getTime();
  return { written: { at, credentials: parseWritten(terminated.message ?? '') } };
}
