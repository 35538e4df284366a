// Takes about 40 s. What an app can do through the mount, which is writable so that its reads leave access times.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { eventually } from '../support/index.ts';
import { eventsOf, expectNoProblem, failuresOf, serialsOf, WATCHING } from './support/verdicts.ts';
import { type App, FILES, newWorld } from './support/workloads.ts';

const AS_ROOT = { spec: { securityContext: { runAsUser: 0 } }, container: { securityContext: {} } };
const SIDECAR_UID = 65532;

async function startApp(app: App) {
  const world = await newWorld('mount');
  const started = await world.startPod(app);
  const { ns } = world;
  const sh = (script) => ns.exec('app', ['sh', '-ec', `cd ${FILES}; ${script}`]);
  const expectWhole = async () => {
    const pem = await sh('cd -P ..data; cat tls.crt tls.key');
    expect(new X509Certificate(pem).checkPrivateKey(createPrivateKey(pem))).toBe(true);
    expect(await sh('stat -c %N *; cat ca.crt')).toBe(
      ['ca.crt', 'tls-combined.pem', 'tls.crt', 'tls.key'].map((name) => `'${name}' -> '..data/${name}'\n`).join('') +
        (await ns.trust()),
    );
  };
  return { ...world, started, sh, expectWhole, repaired: () => eventually(expectWhole, { interval: 1500 }) };
}

const expectReported = (ns, name) =>
  eventually(async () =>
    expect(await eventsOf(ns, 'FilesChanged')).toMatchObject([
      { type: 'Warning', message: expect.stringContaining(`"${name}"`) },
    ]),
  );

test.concurrent('the modes stop a plain write, a new file and a deletion, and a chmod is undone', async () => {
  const { ns, sh, expectWhole } = await startApp({});
  for (const attempt of ['echo >tls.key', 'echo >>ca.crt', 'touch new', 'touch ..data/new', 'rm -f tls.crt'])
    await expect(sh(attempt), attempt).rejects.toThrow('Permission denied');
  await expectWhole();
  expect(await eventsOf(ns, 'FilesChanged')).toEqual([]);

  await sh('chmod 666 tls.key');
  await expectReported(ns, 'tls.key');
  expect(await sh('stat -Lc %a tls.key')).toBe('400\n');
});

test.concurrent('what a root app overwrites, deletes or adds is put right, and reported', async () => {
  const { ns, started, sh, repaired } = await startApp(AS_ROOT);
  await sh('echo spoilt >tls.crt');
  await repaired();
  await expectReported(ns, 'tls.crt');
  for (const damage of ['rm tls.key', 'rm ca.crt; echo spoilt >ca.crt; touch new', 'rm -r ..?* *']) {
    await sh(damage);
    await repaired();
  }
  await expectNoProblem(ns, started);
});

test.concurrent('the sidecar follows no link that a root app plants', async () => {
  const { ns, sh, repaired } = await startApp(AS_ROOT);
  // All containers of a pod share /dev/shm, so these links lead to something that the sidecar could read and change.
  const bait = '/dev/shm/bait';
  const files = `${bait}/ca.crt ${bait}/tls.crt ${bait}/tls.key`;
  await sh(`mkdir -m 750 ${bait}; for file in ${files}; do echo bait >$file; done
    chown -R ${SIDECAR_UID} ${bait}; touch -d 2001-01-01 ${bait} ${files}`);
  const look = () => sh(`stat -c '%n %a %s %x %y %z' ${bait} ${files}`);
  const untouched = await look();

  for (const plant of [
    `ln -sf ${bait}/tls.key tls.key; ln -s ${bait} extra; ln -s ${bait} ..20010101000000.0123abcd`,
    `ln -sf ${bait}/tls.crt ..data/tls.crt; ln -s ${bait} ..data/extra`,
    `ln -sfn ${bait} ..data`,
    `current=$(readlink ..data); rm -r $current; ln -s ${bait} $current`,
  ]) {
    await sh(plant);
    // Only the links are looked at until they are gone, since a read through one would touch the bait.
    await eventually(async () => expect(await sh('ls -lAR')).not.toContain(bait), { interval: 1500 });
    await repaired();
    expect(await look(), plant).toBe(untouched);
  }
  await expectReported(ns, 'tls.key');
});

test.concurrent("renewals go on after an entrypoint's chown -R as root", async () => {
  const app = `while :; do read -r line <${FILES}/tls.key || exit; sleep 1; done`;
  const { ns, history, started, sh, repaired } = await startApp({
    ...AS_ROOT,
    command: ['sh', '-ec', `chown -R app:app ${FILES}/; exec su app -c '${app}'`],
    annotations: { 'podtls.io/lifetime': '25s' },
  });
  await eventually(() => expect(serialsOf(history, 'app').length).toBeGreaterThanOrEqual(3), WATCHING);
  expect(await sh('stat -c %U .')).toBe('app\n');
  await repaired();
  await expectNoProblem(ns, started);
  expect(failuresOf(history, 'app')).toEqual([]);
  expect(history.pods('app')[0].status.containerStatuses[0].restartCount).toBe(0);
});
