// Takes about 30 s. It reads the built images, and needs no cluster.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Image } from '../support/image-cache.ts';
import { kerberosImage } from '../support/kerberos-image.ts';
import { podtlsImage } from '../support/podtls-image.ts';
import { attempt, run } from '../support/run.ts';

const RECORDS = 'var/lib/dpkg/status.d';

const scratch = mkdtempSync(join(tmpdir(), 'podtls-sbom-'));
const roots = { plain: join(scratch, 'plain'), Kerberos: join(scratch, 'kerberos') };

beforeAll(async () => {
  await unpack(await podtlsImage(), roots.plain);
  await unpack(await kerberosImage(), roots.Kerberos);
});
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

test.for(['plain', 'Kerberos'] as const)('the %s image holds exactly the bundles that its SBOM names', (image) => {
  const app = join(roots[image], 'app');
  const { components } = JSON.parse(readFileSync(join(app, 'sbom.cdx.json'), 'utf8'));
  const named = components.filter(({ type }) => type === 'file').map(({ name, hashes }) => [name, hashes[0].content]);
  const held = readdirSync(app)
    .filter((name) => !['sbom.cdx.json', 'THIRD-PARTY-NOTICES.txt', 'LICENSE'].includes(name))
    .map((name) => [name, hashOf('sha256', join(app, name))]);
  expect(Object.fromEntries(held)).toEqual(Object.fromEntries(named));

  // esbuild labels each CommonJS module with its path, which is evidence from the bundle itself.
  const code = held.map(([name]) => readFileSync(join(app, name), 'utf8')).join('\n');
  const labelled = new Set(code.match(/(?<=node_modules\/)(@[\w.-]+\/)?[\w.-]+(?=\/)/g));
  expect(labelled).toContain('fastify');
  expect(components.map(({ name }) => name)).toEqual(expect.arrayContaining([...labelled]));
});

test('every file that the Kerberos variant adds belongs to a Debian package that it records', async () => {
  const root = roots.Kerberos;
  const packages = readdirSync(join(root, RECORDS)).filter((name) => !name.endsWith('.md5sums'));
  expect(packages).toEqual(expect.arrayContaining(['krb5-user', 'libkrb5-3', 'libcom-err2']));
  // A record of libc6 would replace the one in the distroless base.
  expect(packages).not.toContain('libc6');

  const recorded: string[] = [];
  for (const name of packages) {
    const version = await run(['dpkg-query', '--show', '--showformat', `\${Version}`, name]);
    const record = readFileSync(join(root, RECORDS, name), 'utf8').split('\n');
    expect(record).toEqual(expect.arrayContaining([`Package: ${name}`, `Version: ${version}`]));

    const sums = readFileSync(join(root, RECORDS, `${name}.md5sums`), 'utf8');
    for (const [, sum, file] of sums.matchAll(/^(\w+) {2}(.+)$/gm)) {
      expect(hashOf('md5', join(root, file)), file).toBe(sum);
      recorded.push(file);
    }
    recorded.push(`${RECORDS}/${name}`, `${RECORDS}/${name}.md5sums`, `usr/share/doc/${name}/copyright`);
  }
  const added = filesIn(root).filter((file) => !existsSync(join(roots.plain, file)));
  expect(added.sort()).toEqual(recorded.sort());
});

test('kadmin finds its libraries in the Kerberos variant', async () => {
  const { stderr } = await attempt(['chroot', roots.Kerberos, '/usr/bin/kadmin', '-?']);
  expect(stderr).toContain('Usage: kadmin');
});

/** Lays the layers of a docker-archive over each other in `root`. */
async function unpack({ archive }: Image, root: string): Promise<void> {
  const parts = `${root}.parts`;
  for (const folder of [root, parts]) mkdirSync(folder);
  await run(['tar', '-C', parts, '-xf', archive]);
  const [{ Layers }] = JSON.parse(readFileSync(join(parts, 'manifest.json'), 'utf8'));
  for (const layer of Layers) await run(['tar', '-C', root, '-xf', join(parts, layer)]);
}

function filesIn(root: string): string[] {
  return readdirSync(root, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(root, join(entry.parentPath, entry.name)));
}

function hashOf(algorithm: string, file: string): string {
  return createHash(algorithm).update(readFileSync(file)).digest('hex');
}
