/** What an app can do through its writable mount, and what the sidecar does about it. */
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startClass } from '../../support/running-pods.ts';
import { LOCAL_IPS } from '../app/app.ts';

const modeOf = (path) => statSync(path).mode & 0o777;
const replaceWithLink = (path, destination) => {
  rmSync(path, { recursive: true });
  symlinkSync(destination, path);
};

async function start(cleanUp, spec = {}) {
  const world = await startClass(cleanUp);
  const pod = await world.startPod('web', {}, { spec });
  const folder = pod.directory();
  return { world, pod, folder, generation: join(folder, readlinkSync(join(folder, '..data'))) };
}

test.concurrent('files and folders are unwritable by their mode', async (t) => {
  const { folder, generation } = await start(t.onTestFinished, { securityContext: { runAsUser: 1000 } });
  expect([folder, generation, join(folder, 'tls.key'), join(folder, 'ca.crt')].map(modeOf)).toEqual([
    0o555, 0o555, 0o400, 0o444,
  ]);
});

test.concurrent('where a container may start as root, the folder survives a chown until the rehearsal', async (t) => {
  const { world, pod, folder } = await start(t.onTestFinished);
  expect(modeOf(folder)).toBe(0o577);
  await world.renew(pod, 66_000);
  expect(modeOf(folder)).toBe(0o555);
});

test.concurrent.for([
  ['overwrites a file', ({ folder }) => writeFileSync(join(folder, 'ca.crt'), 'forged')],
  ['deletes a link', ({ folder }) => rmSync(join(folder, 'tls.key'))],
  ['adds a file', ({ folder }) => writeFileSync(join(folder, 'extra'), '')],
  ['points ..data at another folder', ({ folder, outside }) => replaceWithLink(join(folder, '..data'), outside)],
  ['points the generation at another folder', ({ generation, outside }) => replaceWithLink(generation, outside)],
  [
    'points a file at another',
    ({ folder, outside }) => replaceWithLink(join(folder, 'tls.key'), join(outside, 'tls.key')),
  ],
  [
    'puts a folder with a link in the place of a file',
    ({ folder, outside }) => {
      rmSync(join(folder, 'ca.crt'));
      mkdirSync(join(folder, 'ca.crt'));
      symlinkSync(outside, join(folder, 'ca.crt', 'link'));
    },
  ],
])('when the app %s, the sidecar repairs and reports it, and follows no link', async ([, tamper], t) => {
  const { world, pod, folder, generation } = await start(t.onTestFinished);
  const outside = join(pod.config.stateDirectory, 'outside');
  mkdirSync(outside);
  writeFileSync(join(outside, 'tls.key'), 'another key');
  const before = { trust: pod.read('ca.crt'), mode: modeOf(outside) };
  for (const path of [folder, generation, join(folder, 'ca.crt')]) chmodSync(path, 0o700);
  tamper({ folder, generation, outside });

  await world.soon(() => expect(world.reasons()).toEqual(['FilesChanged']));
  expect(await pod.gate(LOCAL_IPS, 0)).toBeUndefined();
  expect({ trust: pod.read('ca.crt'), mode: modeOf(outside) }).toEqual(before);
  expect([readdirSync(outside), readFileSync(join(outside, 'tls.key'), 'utf8')]).toEqual([['tls.key'], 'another key']);
  expect([existsSync(join(folder, 'extra')), world.health().status]).toEqual([false, 'True']);
});

test.concurrent("the sidecar's own reads and the gate's do not count as the app's", async (t) => {
  const { world, pod } = await start(t.onTestFinished);
  await pod.stopSidecar();
  pod.startSidecar({ podIPs: LOCAL_IPS, clock: world.clock });
  expect(await pod.gate(LOCAL_IPS, 30_000)).toBeUndefined();
  expect(statSync(join(pod.directory(), 'tls.key')).atimeMs).toBe(0);
});
