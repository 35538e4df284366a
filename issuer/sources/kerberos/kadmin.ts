/** MIT kadmin, run with arguments and no shell. `kadmin -q` would exit 0 on failure. */
import { execFile } from 'node:child_process';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { krb5Conf, type Realm } from './realm.ts';

export const KADMIN = '/usr/bin/kadmin';
const TIMEOUT_MS = 10_000;

export interface Export {
  realm: Realm;
  adminKeytab: Buffer;
  principals: string[];
  /** The entries of `principals` that may not exist in the KDC yet. */
  toCreate: string[];
}

/** Never re-keys: replicas share principals, and a new key would void the others' keytabs. */
export async function exportKeytab(
  { realm, adminKeytab, principals, toCreate }: Export,
  signal: AbortSignal,
): Promise<Buffer> {
  const directory = await mkdtemp(join(tmpdir(), 'kadmin-'));
  try {
    await writeFile(join(directory, 'krb5.conf'), krb5Conf(realm));
    await writeFile(join(directory, 'admin.keytab'), adminKeytab, { mode: 0o600 });
    for (const principal of toCreate) {
      await kadmin(directory, realm, ['addprinc', '-randkey', principal], signal).catch((error: Error) => {
        if (!error.message.includes('already exists')) throw error;
      });
    }
    const listed = await kadmin(directory, realm, ['ktadd', '-k', 'pod.keytab', '-norandkey', ...principals], signal);
    if (listed) throw new Error(listed);
    return await readFile(join(directory, 'pod.keytab'));
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}

/** Resolves with the errors that kadmin printed although it exited with 0. */
function kadmin(
  cwd: string,
  { realm, adminPrincipal }: Realm,
  command: string[],
  signal: AbortSignal,
): Promise<string> {
  const args = ['-r', realm, '-p', adminPrincipal, '-k', '-t', 'admin.keytab', ...command];
  const options = {
    cwd,
    signal,
    env: { KRB5_CONFIG: join(cwd, 'krb5.conf') },
    timeout: TIMEOUT_MS,
    killSignal: 'SIGKILL' as const,
  };
  return new Promise((resolve, reject) => {
    execFile(KADMIN, args, options, (error, _stdout, stderr) => {
      const complaint = stderr.trim().split('\n').at(-1) ?? '';
      if (!error) resolve(complaint);
      else
        reject(
          new Error(
            error.killed ? `no answer within ${TIMEOUT_MS / 1000}s` : complaint || `kadmin ended with ${error.code}`,
          ),
        );
    });
  });
}
