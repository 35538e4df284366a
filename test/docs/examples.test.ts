/** What makes an example safe to copy, as far as its text shows. The real cluster shows that each refuses a stranger. */
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';

const files = readdirSync('examples', { recursive: true }).filter((path) => path.endsWith('.yaml'));

test.each(files)('%s holds no password, and keeps no data in an emptyDir', (file) => {
  const objects = parseAllDocuments(readFileSync(`examples/${file}`, 'utf8')).map((each) => each.toJS());
  expect(objects.filter(({ kind }) => kind === 'Secret')).toEqual([]);
  for (const { spec } of objects.map((object) => object.spec?.template ?? object)) {
    const variables = spec?.containers?.flatMap(({ env = [] }) => env) ?? [];
    expect(variables.filter(({ name, value }) => /PASS/.test(name) && value)).toEqual([]);
    expect(spec?.volumes?.filter(({ emptyDir }) => emptyDir && emptyDir.medium !== 'Memory') ?? []).toEqual([]);
  }
});
