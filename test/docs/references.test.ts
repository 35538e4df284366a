/** Holds the reference pages against the code. */
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { EVENT_TYPES } from '../../issuer/events/reasons.ts';
import { version } from '../../package.json';
import { CREDENTIAL_OPTIONS, POD_OPTIONS } from '../../shared/annotations/options.ts';
import { ROUTES } from '../../shared/contract/protocol.ts';
import { REFUSALS } from '../../shared/contract/refusal.ts';
import { FILE_NAMES } from '../../shared/contract/sidecar-config.ts';
import { KEY_TYPES } from '../../shared/x509/keys.ts';

const read = (path) => readFileSync(path, 'utf8');
const codeIn = (text) => [...text.matchAll(/`([^`]+)`/g)].map(([, code]) => code);

/** The cells of each table row under a heading, or on the whole page. */
function rows(page, heading?) {
  const text = read(`docs/${page}.md`);
  const section = heading ? text.split(/^## /m).find((part) => part.startsWith(`${heading}\n`)) : text;
  return section
    .split('\n')
    .filter((line) => line.startsWith('| `'))
    .map((line) =>
      line
        .split('|')
        .slice(1)
        .map((cell) => cell.trim()),
    );
}

const firstColumn = (page, heading?) =>
  rows(page, heading)
    .flatMap(([cell]) => codeIn(cell))
    .sort();

test('the annotations page lists every option, file and key type', () => {
  expect(firstColumn('reference/annotations', 'Options of a credential')).toEqual(
    Object.keys(CREDENTIAL_OPTIONS).sort(),
  );
  expect(firstColumn('reference/annotations', 'Options of the pod')).toEqual(Object.keys(POD_OPTIONS).sort());
  expect(firstColumn('reference/annotations', 'Files')).toEqual([...FILE_NAMES].sort());
  expect(
    codeIn(
      rows('reference/annotations')
        .find(([cell]) => cell === '`key-type`')
        .slice(1)
        .join(),
    ),
  ).toEqual(KEY_TYPES);
});

test('the page on Events lists every reason and code', () => {
  const listed = [
    ...firstColumn('reference/events', 'Events from `podtls-issuer`'),
    ...firstColumn('reference/events', 'Codes of the protocol'),
  ];
  expect(listed.sort()).toEqual(Object.keys({ ...REFUSALS, ...EVENT_TYPES }).sort());
});

test('the architecture page lists every route', () => {
  expect(firstColumn('concepts/architecture', 'The protocol')).toEqual(Object.values(ROUTES).sort());
});

test('the Helm page and the schema cover every value, and the page has the real defaults', () => {
  const values = parse(read('charts/podtls/values.yaml'));
  const schema = JSON.parse(read('charts/podtls/values.schema.json'));
  const documented = new Map(
    rows('reference/helm-values').flatMap(([name, shown]) =>
      ['issuer', 'webhook'].map((component) => [codeIn(name)[0].replace('COMPONENT', component), shown]),
    ),
  );
  const walk = (value, { properties = {} }, path) => {
    const shown = documented.get(path.join('.'));
    if (documented.delete(path.join('.'))) {
      if (/^`[^`]+`$/.test(shown)) expect(parse(codeIn(shown)[0]), path.join('.')).toEqual(value);
      return;
    }
    expect(Object.keys(value).length > 0 && value.constructor, `${path.join('.')} is not documented`).toBe(Object);
    for (const [key, item] of Object.entries(value)) {
      expect(properties, path.join('.')).toHaveProperty([key]);
      walk(item, schema.definitions[properties[key].$ref?.split('/').at(-1)] ?? properties[key], [...path, key]);
    }
  };
  walk(values, schema, []);
  expect([...documented.keys()]).toEqual([]);
});

const pages = readdirSync('docs', { recursive: true })
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

test('the chart has the version of package.json', () => {
  expect(parse(read('charts/podtls/Chart.yaml'))).toMatchObject({ version, appVersion: version });
});

test('no page spells a version of podtls in a tag, a file name or a dependency, where it would go stale', () => {
  const spelled = /(?:podtls[:-]|image\.tag="?|podtls, version: "?)\d+\.\d+\.\d+/g;
  expect(['README.md', ...pages].flatMap((page) => read(page).match(spelled) ?? [])).toEqual([]);
});

test('the README links to every page', () => {
  expect(pages.filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
});

test.each(['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', 'SECURITY.md', ...pages])(
  'the links of %s lead somewhere',
  (page) => {
    const anchorsOf = (path) =>
      [...read(path).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replace(/[^-\w ]/g, '')
          .replaceAll(' ', '-'),
      );
    const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].filter(([, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page;
      return !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor));
    });
    expect(broken.map(([link]) => link)).toEqual([]);
  },
);
