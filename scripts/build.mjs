import './dependencies.mjs';
import { chmodSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { bundledPackages } from './bundled.mjs';
import { leanImports } from './lean-imports.mjs';
import { notices } from './notices.mjs';
import { sbom } from './sbom.mjs';

const PROGRAMS = {
  issuer: 'issuer/main.ts',
  webhook: 'webhook/main.ts',
  sidecar: 'sidecar/main.ts',
  probe: 'sidecar/gate/main.ts',
  pkcs11: 'issuer/sources/pkcs11/main.ts',
  podtls: 'cli/main.ts',
};
const COMMAND = 'podtls.cjs';

// A static import would be resolved before the dependencies are installed.
const { build } = await import('esbuild');

const { outputFiles, metafile } = await build({
  entryPoints: PROGRAMS,
  outdir: 'dist',
  outExtension: { '.js': '.cjs' },
  bundle: true,
  platform: 'node',
  format: 'cjs',
  target: 'node20.19',
  legalComments: 'none',
  // V8 keeps the source in memory. Names stay, for stack traces.
  minifyWhitespace: true,
  lineLimit: 200,
  plugins: [leanImports],
  metafile: true,
  write: false,
  logLevel: 'warning',
}).catch((error) => {
  if (!error.errors) throw error;
  process.exit(1); // esbuild has printed them
});

const bundles = outputFiles.map(toBundle);
const packages = bundledPackages(Object.values(metafile.outputs));
const project = JSON.parse(readFileSync('package.json', 'utf8'));

mkdirSync('dist', { recursive: true });
for (const { name, text } of bundles) publish(name, text, name === COMMAND ? 0o755 : 0o644);
publish('THIRD-PARTY-NOTICES.txt', notices(packages));
publish('sbom.cdx.json', sbom(project, bundles, packages));

function toBundle({ path, text }) {
  const name = basename(path);
  return {
    name,
    text: name === COMMAND ? `#!/usr/bin/env node\n${text.replace(/^#!.*\n/, '')}` : text,
    packages: bundledPackages([metafile.outputs[`dist/${name}`]]),
  };
}

// A rename, so that a test or another build never reads half a file. The mode ignores the umask, because the image
// keeps it and runs under any UID.
function publish(name, text, mode = 0o644) {
  const draft = `dist/.${name}.${process.pid}`;
  writeFileSync(draft, text);
  chmodSync(draft, mode);
  renameSync(draft, `dist/${name}`);
}
