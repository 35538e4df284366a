/** Where the presets' commands find a password. A script takes the client's place, and prints what it was given. */
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { BUILT_IN_PRESETS } from '../../../shared/annotations/presets.ts';

const PASSWORD = `two  words $HOME "*" 'a' \\`;
const folder = mkdtempSync(join(tmpdir(), 'podtls-clients '));
const FILE = join(folder, 'password');
writeFileSync(FILE, `${PASSWORD}\n`);
const CLIENT = '#!/bin/sh\nprintf "%s\\n" "auth=$REDISCLI_AUTH$MYSQL_PWD" "$@"; exit "$CODE"\n';
for (const name of ['redis-cli', 'mariadb', 'mongosh']) writeFileSync(join(folder, name), CLIENT, { mode: 0o755 });
afterAll(() => rmSync(folder, { recursive: true }));

function reload(app: string, env: object) {
  const command = BUILT_IN_PRESETS[app].reload.replace('exec:', '');
  return spawnSync('sh', ['-c', command], {
    encoding: 'utf8',
    env: { PATH: `${folder}:${process.env.PATH}`, CODE: '0', ...env },
  });
}

test.each([
  ['redis', 'REDIS_PASSWORD', 'auth='],
  ['mariadb', 'MARIADB_ROOT_PASSWORD', 'auth='],
  ['mariadb', 'MYSQL_ROOT_PASSWORD', 'auth='],
  ['mongodb', 'MONGO_INITDB_ROOT_PASSWORD', '--username=root\n--password='],
  ['mongodb', 'MONGODB_ROOT_PASSWORD', '--username=root\n--password='],
])('%s finds %s, and the file that its _FILE names', (app, variable, prefix) => {
  for (const env of [{ [variable]: PASSWORD }, { [`${variable}_FILE`]: FILE }])
    expect(reload(app, env)).toMatchObject({ status: 0, stdout: expect.stringContaining(`${prefix}${PASSWORD}\n`) });
});

test.each([
  ['redis', 'REDIS_PASSWORD_FILE'],
  ['mariadb', 'GRANT RELOAD'],
  ['mongodb', 'MONGODB_ROOT_PASSWORD'],
])('%s says what it lacks, and only when it fails', (app, lacks) => {
  expect(reload(app, {})).toMatchObject({ status: 0, stdout: expect.not.stringContaining(lacks) });
  expect(reload(app, { CODE: '1' })).toMatchObject({ status: 1, stdout: expect.stringContaining(lacks) });
});
