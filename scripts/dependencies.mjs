// Run or imported first by every npm script, so that each works from a bare clone.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

const [major, minor] = process.versions.node.split('.').map(Number);
if (major < 20 || (major === 20 && minor < 19)) {
  console.error(`podtls needs Node 20.19 or later, and this is ${process.versions.node}.`);
  process.exit(1);
}

if (!matchesLockfile()) install();

// Versions, not dates: a checkout or a copy changes a file's date without changing what it asks for.
function matchesLockfile() {
  const installed = packagesIn('node_modules/.package-lock.json');
  return Object.entries(packagesIn('package-lock.json')).every(
    ([path, { version, optional }]) =>
      path === '' || (installed[path] ? installed[path].version === version : optional),
  );
}

function packagesIn(lockfile) {
  return existsSync(lockfile) ? JSON.parse(readFileSync(lockfile, 'utf8')).packages : {};
}

function install() {
  console.error('Installing dependencies with npm ci');
  // The flags override what NODE_ENV=production, or an outer npm command such as `pack --dry-run`, would hand down.
  const command = 'npm ci --include=dev --ignore-scripts --global=false --dry-run=false --no-audit --no-fund';
  // On Windows npm is a batch file, which only a shell can start.
  const { status } = spawnSync(command, { shell: true, stdio: ['ignore', process.stderr, process.stderr] });
  if (status !== 0) process.exit(status ?? 1);
}
