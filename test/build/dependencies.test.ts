import { execSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { dependencies, version } from '../../package.json';
import { include as sourceFolders } from '../../tsconfig.json';

const read = (file: string) => readFileSync(file, 'utf8');
const sbom = JSON.parse(read('dist/sbom.cdx.json'));
const bundled = sbom.components.filter(({ type }) => type === 'library');

test('the lockfile has every bundled package as a runtime dependency', () => {
  const runtime = Object.entries<any>(JSON.parse(read('package-lock.json')).packages)
    .filter(([, { dev }]) => !dev)
    .map(([path, { version }]) => `${path.split('node_modules/').at(-1)}@${version}`);
  expect(runtime).toEqual(expect.arrayContaining(bundled.map(({ name, version }) => `${name}@${version}`)));
});

// npm omits whatever a development package can reach, even if it is a runtime dependency too.
const OPTIONAL_PEERS_OF_VITEST = ['@opentelemetry/api', 'yaml'];

test("npm sbom --omit=dev lists every bundled package, except Vitest's optional peers", () => {
  const listed = JSON.parse(execSync('npm sbom --omit=dev --sbom-format cyclonedx', { encoding: 'utf8' }));
  const purls = new Set(listed.components.map(({ purl }) => purl));
  const missing = bundled.filter(({ purl }) => !purls.has(purl)).map(({ name }) => name);
  expect(missing.filter((name) => !OPTIONAL_PEERS_OF_VITEST.includes(name))).toEqual([]);
});

test('every package under dependencies is bundled', () => {
  expect(bundled.map(({ name }) => name)).toEqual(expect.arrayContaining(Object.keys(dependencies)));
});

test('a package whose files the build or the source reaches into is pinned exactly', () => {
  const plugin = read('scripts/lean-imports.mjs');
  const source = sourceFolders
    .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((file) => join(folder, file)))
    .filter((file) => file.endsWith('.ts'))
    .map(read)
    .join('\n');
  // The plug-in's patterns name a package without its scope.
  const reached = Object.keys(dependencies).filter(
    (name) => source.includes(`'${name}/`) || plugin.includes(basename(name)),
  );

  expect(reached).toContain('@kubernetes/client-node');
  for (const name of reached) expect(dependencies[name], name).toMatch(/^\d+\.\d+\.\d+$/);
});

test('the SBOM gives the version of podtls, and a licence for every package', () => {
  expect(sbom.metadata.component.purl).toBe(`pkg:npm/podtls@${version}`);
  for (const { name, licenses } of bundled) expect(licenses, name).toEqual([{ expression: expect.any(String) }]);
});

test('the SBOM says which bundle holds a package', () => {
  const holds = (bundle: string) => sbom.dependencies.find(({ ref }) => ref === bundle).dependsOn;
  const client = `pkg:npm/%40kubernetes/client-node@${dependencies['@kubernetes/client-node']}`;
  expect(holds('issuer.cjs')).toContain(client);
  const withoutVersion = (purl) => purl.replace(/^pkg:npm\/|@.*/g, '');
  const promClientAndItsDependencies = ['%40opentelemetry/api', 'bintrees', 'prom-client', 'tdigest'];
  expect(holds('sidecar.cjs').map(withoutVersion)).toEqual(promClientAndItsDependencies);
  expect(holds('probe.cjs')).toEqual([]);
});
