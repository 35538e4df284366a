import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';

const BUILDERS = ['docker', 'podman', 'buildah'];
const USAGE = 'usage: npm run image [-- --tag NAME:TAG --base IMAGE]';

const { tag, base } = readOptions();
const builder = findBuilder();
await import('./build.mjs');

const buildArgs = base ? ['--build-arg', `BASE=${base}`] : [];
const { status } = spawnSync(builder, ['build', '--tag', tag, ...buildArgs, '.'], { stdio: 'inherit' });
if (status !== 0) fail(`${builder} could not build the image. If it cannot pull the base, name another with --base.`);
console.log(`Built ${tag} with ${builder}.`);

function readOptions() {
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  const options = { tag: { type: 'string', short: 't', default: `podtls:${version}` }, base: { type: 'string' } };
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
