import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const PACKAGE_FOLDER = /^.*node_modules\/(@[^/]+\/)?[^/]+/;
const LEGAL_FILE = /^(licen[cs]e|copying|notice)/i;

/** The licences of every package that one of these source files belongs to. */
export function notices(sourceFiles) {
  const folders = new Set(sourceFiles.flatMap((file) => PACKAGE_FOLDER.exec(file)?.[0] ?? []));
  const sections = new Set([...folders].map(section).sort());
  return ['The podtls bundles contain these packages.\n', ...sections].join(`\n${'='.repeat(80)}\n`);
}

function section(folder) {
  const { name, version, license, author } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const texts = readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isFile() && LEGAL_FILE.test(entry.name))
    .map((entry) => readFileSync(join(folder, entry.name), 'utf8').trim());
  if (texts.length === 0) {
    if (!license) throw new Error(`${name} states no licence, so it cannot be bundled`);
    texts.push(`The package has no licence file.${author ? ` Its author is ${author.name ?? author}.` : ''}`);
  }
  return `${name} ${version}${license ? ` (${license})` : ''}\n\n${texts.join('\n\n')}\n`;
}
