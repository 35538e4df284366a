/** CA files as OpenSSL exports them. */
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** The header of a Java keystore with no entries. */
export const JKS = Buffer.from('feedfeed0000000200000000', 'hex');

/** The bytes that a command writes to `-out`. */
export function exported(args, files) {
  const cwd = mkdtempSync(join(tmpdir(), 'podtls-export-'));
  try {
    for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
    execFileSync('openssl', [...args, '-out', 'out'], { cwd, stdio: 'pipe' });
    return readFileSync(join(cwd, 'out'));
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

export const pkcs12 = (ca, chain, password, ...flags) =>
  exported(
    [
      'pkcs12',
      '-export',
      '-in',
      'cert',
      '-inkey',
      'key',
      '-certfile',
      'chain',
      '-passout',
      `pass:${password}`,
      ...flags,
    ],
    { ...ca, chain },
  );

export const pkcs7 = (pem, form = 'DER') =>
  exported(['crl2pkcs7', '-nocrl', '-certfile', 'pem', '-outform', form], { pem });

export const marked = (cert, ...marks) => exported(['x509', '-in', 'cert', '-trustout', ...marks], { cert });

export const dataOf = (files) =>
  Object.fromEntries(Object.entries(files).map(([name, content]) => [name, Buffer.from(content).toString('base64')]));
