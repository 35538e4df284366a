/** A command may run for longer than the app's grace, as mongosh does under a CPU limit. */
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { expect, test } from 'vitest';
import { eventually } from '../../support/rig.ts';
import { listen, metric, reissue } from './app.ts';
import { startWithCommand } from './command.ts';

/** It also ends once its folder is gone, so that a test which fails leaves nothing running. */
const COMMAND = ': >started; until rm go; do [ -d "$PWD" ] || exit; sleep 0.1; done';
/** Past the default grace of 10 s and the delay of a report, and well within the command's time limit. */
const SLOW_MS = 15_000;

async function start(cleanUp) {
  const server = createServer({ requestCert: true }, (socket) => socket.on('error', () => {}).resume());
  const annotations = { 'verify-port': `${await listen(server, cleanUp)}` };
  const { world, pod, work, startRunner } = await startWithCommand(cleanUp, COMMAND, ['sh'], annotations);
  const files = () => ({ cert: pod.read('tls.crt'), key: pod.read('tls.key'), ca: pod.read('ca.crt') });
  const isCurrent = () => expect(world.record().report.holds.serial).toBe(pod.certificate().serialNumber);
  const app = {
    world,
    pod,
    server,
    files,
    load: (loaded = files()) => server.setSecureContext(loaded),
    caughtUp: () => world.soon(isCurrent),
    /** Gives the verdicts that the pod has had meanwhile. */
    async commandRunsLong() {
      await world.soon(() => existsSync(join(work, 'started')));
      rmSync(join(work, 'started'));
      const end = world.clock.now() + SLOW_MS;
      const verdicts = new Set();
      await world.soon(() => verdicts.add(world.health().reason) && world.clock.now() > end, SLOW_MS);
      return [...verdicts];
    },
    endCommand: () => writeFileSync(join(work, 'go'), ''),
  };
  app.load();
  await startRunner();
  await app.caughtUp();
  return app;
}

test.concurrent('an app is not stale while its command runs, also for one renewal after another', async (t) => {
  const app = await start(t.onTestFinished);
  await reissue(app.world.rig, app.pod, 'a');
  const first = app.files();
  expect(await app.commandRunsLong()).toEqual(['CredentialsCurrent']);
  await reissue(app.world.rig, app.pod, 'b');
  app.load(first);
  app.endCommand();
  expect(await app.commandRunsLong()).toEqual(['CredentialsCurrent']);
  app.load();
  app.endCommand();
  await app.caughtUp();
  expect([app.world.health().status, app.world.reasons()]).toEqual(['True', []]);
});

test.concurrent('an app is not said to lack a new root while its command runs', async (t) => {
  const app = await start(t.onTestFinished);
  await app.world.rotate();
  expect(await app.commandRunsLong()).toEqual(['CredentialsCurrent']);
  // The command only starts the reload, so the first check after it is rejected.
  app.server.on('tlsClientError', () => app.load());
  app.endCommand();
  const rejections = new Set();
  await eventually(async () => {
    rejections.add(await metric(app.pod, 'podtls_trust_probe', 'rejected'));
    expect(app.world.record().report.trust).toMatchObject({ reloaded: true, check: 'trusted' });
  });
  expect(rejections).not.toContain(1);
  expect(app.world.reasons()).toEqual([]);
});

test.concurrent('an app that ignores a slow command is stale, and stays so while the next one runs', async (t) => {
  const app = await start(t.onTestFinished);
  await reissue(app.world.rig, app.pod, 'a');
  await app.commandRunsLong();
  app.endCommand();
  await app.world.soon(() => expect(app.world.health().reason).toBe('ServedCertificateStale'));
  const { staleSince } = app.world.record().report;
  await reissue(app.world.rig, app.pod, 'b');
  expect(await app.commandRunsLong()).toEqual(['ServedCertificateStale']);
  app.endCommand();
  await app.world.soon(() =>
    expect(app.world.record().report.certificate.serial).toBe(app.pod.certificate().serialNumber),
  );
  expect([app.world.record().report.staleSince, app.world.reasons()]).toEqual([staleSince, ['ServedCertificateStale']]);
});
