import './dependencies.mjs';
import { chmodSync, mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { leanImports } from './lean-imports.mjs';
import { notices } from './notices.mjs';

const PROGRAMS = {
  issuer: 'issuer/main.ts',
  webhook: 'webhook/main.ts',
  sidecar: 'sidecar/main.ts',
  probe: 'sidecar/probe.ts',
  podtls: 'cli/main.ts',
};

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

mkdirSync('dist', { recursive: true });
for (const { path, text } of outputFiles) {
  const name = basename(path);
  if (name === 'podtls.cjs') publish(name, `#!/usr/bin/env node\n${text.replace(/^#!.*\n/, '')}`, 0o755);
  else publish(name, text);
}
publish('THIRD-PARTY-NOTICES.txt', notices(Object.keys(metafile.inputs)));

// A rename, so that a test or another build never reads half a file. The mode ignores the umask, because the image
// keeps it and runs under any UID.
function publish(name, text, mode = 0o644) {
  const draft = `dist/.${name}.${process.pid}`;
  writeFileSync(draft, text);
  chmodSync(draft, mode);
  renameSync(draft, `dist/${name}`);
}
