import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Runs OpenSSL in a scratch folder that holds `files`, and returns what it printed. Throws if it fails. */
export function openssl(args: string[], files: Record<string, string | Buffer> = {}) {
  const cwd = mkdtempSync(join(tmpdir(), 'podtls-openssl-'));
  try {
    for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
    return execFileSync('openssl', args, { cwd, encoding: 'utf8', stdio: 'pipe' });
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

export function verifyStrictly(chain: string, trust: string, ...flags: string[]) {
  return openssl(['verify', '-x509_strict', '-CAfile', 'ca', '-untrusted', 'chain', ...flags, 'chain'], {
    chain,
    ca: trust,
  });
}
