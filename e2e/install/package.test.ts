// Takes about 180 s. It needs the npm registry, and no cluster.
import { execFile } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { DEFAULT_INJECTION } from '../../webhook/default-settings.ts';
import { run, tools } from '../support/run.ts';
import { ROOT } from '../support/settings.ts';

// Three of these installs build the package at once, on cores that other files' clusters keep busy.
vi.setConfig({ testTimeout: 720_000 });

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'podtls-package-')));
const source = join(scratch, 'source');
const { version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

/** Without what an outer npm or a git hook says about the checkout. */
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm_config_.*prefix|npm_package_|GIT_)/i.test(name)),
  ),
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_update_notifier: 'false',
};

async function runIn(cwd: string, [program = '', ...args]: string[], more = {}) {
  return (await promisify(execFile)(program, args, { cwd, env: { ...env, ...more } })).stdout;
}

/** A repository of the checkout as it is now, committed or not, with no dist/ and no node_modules/. */
beforeAll(async () => {
  const files = await run(['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const file of files.split('\0')) {
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(source, file));
  }
  const git = ['git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
  for (const args of [['init'], ['add', '--all'], ['commit', '-m', 'Snapshot']]) await runIn(source, [...git, ...args]);
});
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

let packed: Promise<string> | undefined;
const SPECS = {
  'npm pack': () => (packed ??= runIn(source, ['npm', 'pack']).then(() => join(source, `podtls-${version}.tgz`))),
  'a git URL': async () => `git+file://${source}`,
};

test.concurrent.for([
  { from: 'npm pack', where: 'locally' },
  { from: 'npm pack', where: 'globally' },
  { from: 'a git URL', where: 'locally' },
  { from: 'a git URL', where: 'globally' },
] as const)('installed $where from $from, the command runs and the chart is there', async ({ from, where }) => {
  const home = join(scratch, `${from} ${where}`);
  mkdirSync(home);
  writeFileSync(join(home, 'package.json'), '{}');
  const isGlobal = where === 'globally';
  await runIn(home, ['npm', 'install', ...(isGlobal ? ['--global', '--prefix', home] : []), await SPECS[from]()]);
  const bin = join(home, isGlobal ? 'bin' : 'node_modules/.bin');
  const podtls = (...args: string[]) => runIn(home, [join(bin, 'podtls'), ...args]);

  const serials = (await podtls('demo')).match(/serial +\w+/g);
  expect(new Set(serials).size).toBe(2);
  expect(await podtls('inject', '-f', join(source, 'examples/autocert/app.yaml'))).toContain('/app/sidecar.cjs');

  const [helm = '', kubectl = ''] = await tools('helm', 'kubectl');
  const chart = (await podtls('chart')).trim();
  expect(chart.startsWith(home)).toBe(true);
  for (const file of ['Dockerfile', 'LICENSE', 'dist/issuer.cjs', 'dist/sbom.cdx.json'])
    expect(existsSync(join(chart, '../..', file))).toBe(true);
  expect(await runIn(home, [helm, 'template', '--include-crds', '--kube-version', '1.30.0', chart])).toContain(
    'credentialclasses.podtls.io',
  );
  expect(await runIn(home, [kubectl, 'podtls', '--version'], { PATH: bin + delimiter + process.env.PATH })).toBe(
    `${version}\n`,
  );
});

test.concurrent("inject's defaults and version are the chart's", async () => {
  const [helm = ''] = await tools('helm');
  const only = ['--show-only', 'templates/webhook.yaml', '--kube-version', '1.30.0'];
  const rendered = await run([helm, 'template', 'podtls', 'charts/podtls', '-n', 'podtls', ...only]);
  const deployment = rendered
    .split(/^---$/m)
    .map((text) => parse(text))
    .find((each) => each?.kind === 'Deployment');
  const settings = deployment.spec.template.spec.containers[0].env.find(({ name }) => name === 'PODTLS_SETTINGS');
  expect(JSON.parse(settings.value).injection).toEqual(DEFAULT_INJECTION);
  expect(parse(readFileSync(join(ROOT, 'charts/podtls/Chart.yaml'), 'utf8'))).toMatchObject({
    version,
    appVersion: version,
  });
});

test.concurrent('npm version tags a commit whose chart has the new version', async () => {
  const clone = join(scratch, 'release');
  await runIn(scratch, ['git', 'clone', source, clone]);
  const settings = {
    'user.name': 'test',
    'user.email': 'test@example.com',
    'commit.gpgsign': 'false',
    'tag.gpgsign': 'false',
  };
  for (const setting of Object.entries(settings)) await runIn(clone, ['git', 'config', ...setting]);

  await runIn(clone, ['npm', 'version', '9.8.7-rc.1']);

  const chart = await runIn(clone, ['git', 'show', 'v9.8.7-rc.1:charts/podtls/Chart.yaml']);
  expect(parse(chart)).toMatchObject({ apiVersion: 'v2', version: '9.8.7-rc.1', appVersion: '9.8.7-rc.1' });
  expect(await runIn(clone, ['git', 'status', '--porcelain'])).toBe('');
});

test.concurrent('a build in another folder writes the same SBOM, byte for byte', async () => {
  await SPECS['npm pack']();
  const sbomIn = (folder: string) => readFileSync(join(folder, 'dist/sbom.cdx.json'), 'utf8');
  expect(sbomIn(source)).toBe(sbomIn(ROOT));
});

test.concurrent('actionlint accepts the workflows', async () => {
  const [actionlint = ''] = await tools('actionlint');
  const workflows = readdirSync('.github/workflows').map((name) => `.github/workflows/${name}`);
  expect(await run([actionlint, ...workflows])).toBe('');
});
