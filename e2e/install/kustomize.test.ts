// Takes about 2 s. It needs no cluster: it reads what kustomize builds.
import { cpSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { CHART, render } from '../support/chart.ts';
import { run, tools } from '../support/run.ts';
import { RUN_DIR } from '../support/settings.ts';

const nameOf = ({ kind, metadata }) => `${kind} ${metadata.namespace ?? ''}/${metadata.name}`;

test("the manual's kustomization builds the objects that Helm would install, and none of its tests", async () => {
  const [kubectl, helm] = await tools('kubectl', 'helm-3');
  const folder = mkdtempSync(join(RUN_DIR, 'kustomize-'));
  cpSync(CHART, join(folder, CHART), { recursive: true });
  const [, kustomization] = /## kustomize\n.*?```yaml\n(.*?)```/s.exec(
    readFileSync('docs/guides/operations.md', 'utf8'),
  );
  writeFileSync(join(folder, 'kustomization.yaml'), kustomization);
  const text = await run([kubectl, 'kustomize', '--enable-helm', '--helm-command', helm, folder]);
  const built = parseAllDocuments(text).map((document) => document.toJS());

  const values = { image: { repository: 'registry.example.com/podtls' } };
  const installed = await render(helm, values, { flags: ['--include-crds', '--skip-tests'] });
  // kustomize gives its namespace to every kind that it does not know, and the API server ignores that where a kind has none.
  const clusterKinds = new Set(installed.flatMap(({ kind, metadata }) => (metadata.namespace ? [] : kind)));
  for (const { kind, metadata } of built) if (clusterKinds.has(kind)) delete metadata.namespace;
  expect(built.map(nameOf).sort()).toEqual(installed.map(nameOf).sort());
  expect(built).toEqual(expect.arrayContaining(installed));
  expect(text).not.toContain('helm-test');
});
