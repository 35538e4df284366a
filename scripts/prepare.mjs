// npm runs this before it packs, and when it installs from a git URL.
import { existsSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';

// For a git URL, npm runs this twice in a temporary clone: within an `npm install` there, and again to pack it.
const { _PACOTE_NO_PREPARE_: innerInstall, npm_config_global_prefix: prefix = '' } = process.env;
const isTemporaryClone = /_cacache.tmp.git-clone[^/\\]*$/.test(process.cwd());

if (!(isTemporaryClone && innerInstall)) {
  if (isTemporaryClone) undoGlobalLink();
  await import('./build.mjs');
}

// That inner install inherits --global, and so puts a link to the clone where the package is about to be unpacked.
// npm then deletes the clone, and would leave a command that points to nothing.
function undoGlobalLink() {
  const place = join(prefix, process.platform === 'win32' ? '' : 'lib', 'node_modules', 'podtls');
  if (!existsSync(place) || realpathSync(place) !== realpathSync('.')) return;
  unlinkSync(place);
  mkdirSync(place);
}
