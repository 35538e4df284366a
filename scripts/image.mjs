import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';

const BUILDERS = ['docker', 'podman', 'buildah'];
const USAGE = 'usage: npm run image [-- --tag NAME:TAG --base IMAGE --kerberos --debian IMAGE]';

const { tag, base, kerberos, debian } = readOptions();
const builder = findBuilder();
await import('./build.mjs');

build('Dockerfile', tag, { BASE: base }, '--base');
if (kerberos) build('Dockerfile.kerberos', kerberosTag(), { PODTLS: tag, DEBIAN: debian }, '--debian');

function build(file, name, args, baseOption) {
  const buildArgs = Object.entries(args).flatMap(([key, value]) => (value ? ['--build-arg', `${key}=${value}`] : []));
  const { status } = spawnSync(builder, ['build', '--file', file, '--tag', name, ...buildArgs, '.'], {
    stdio: 'inherit',
  });
  if (status !== 0)
    fail(`${builder} could not build ${name}. If it cannot pull the base, name another with ${baseOption}.`);
  console.log(`Built ${name} with ${builder}.`);
}

// A colon before the last slash is a registry's port.
function kerberosTag() {
  return /:[^/]+$/.test(tag) ? `${tag}-kerberos` : `${tag}:latest-kerberos`;
}

function readOptions() {
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  const options = {
    tag: { type: 'string', short: 't', default: `podtls:${version}` },
    base: { type: 'string' },
    kerberos: { type: 'boolean' },
    debian: { type: 'string' },
  };
  try {
    return parseArgs({ options }).values;
  } catch (error) {
    fail(`${error.message}\n${USAGE}`);
  }
}

// Being on PATH is not enough: docker is often a client with no engine behind it.
function findBuilder() {
  const reasons = [];
  for (const name of BUILDERS) {
    const { status, error, stderr } = spawnSync(name, ['info'], { encoding: 'utf8', timeout: 30_000 });
    if (status === 0) return name;
    const reason = error?.code === 'ENOENT' ? 'not on PATH' : (error?.message ?? stderr.trim().split('\n')[0]);
    reasons.push(`  ${name}: ${reason}`);
  }
  fail(`Building the image needs one of these, and none works:\n${reasons.join('\n')}`);
}

function fail(message) {
  console.error(message);
  process.exit(1);
}
