import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** The test files that this machine cannot run, for lack of OpenSSL 3. It says so loudly, and in CI it fails. */
export function filesToSkip() {
  if (/^OpenSSL [3-9]/.test(spawnSync('openssl', ['version'], { encoding: 'utf8' }).stdout ?? '')) return [];
  if (process.env.CI) throw new Error('The quick tests need OpenSSL 3 on PATH, and CI may skip none.');
  const all = readdirSync('test', { recursive: true }).map((name) => join('test', name));
  const skipped = all.filter((file) => file.endsWith('.test.ts') && runsOpenssl(file));
  process.stderr.write(`\nSKIPPING TESTS, since OpenSSL 3 is not on PATH:\n  ${skipped.join('\n  ')}\n\n`);
  return skipped;
}

function runsOpenssl(file) {
  const text = readFileSync(file, 'utf8');
  const imports = [...text.matchAll(/^(?:import|\}).* from '(\.[^']+)'/gm)].map(([, path]) =>
    join(dirname(file), path),
  );
  return text.includes("'openssl'") || imports.some((path) => path.startsWith('test') && runsOpenssl(path));
}
