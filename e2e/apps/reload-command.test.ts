// Takes about 25 s.
import { expect, test } from 'vitest';
import { busyboxImage, container, eventually, pod, programImage, sharedCluster } from '../support/index.ts';

const SLOWLY = { timeout: 200_000, interval: 1000 };
const eventsOf = async (ns, name, reason) => (await ns.events(name)).filter((event) => event.reason === reason);
const explain = async (ns) =>
  (await ns.cluster.attempt([process.execPath, 'dist/podtls.cjs', 'explain', '-n', ns.name, 'app'])).stdout;

test.concurrent("a Guaranteed, restricted Job runs the text in the app's surroundings, and completes", async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'exec' });
  const text = `$(GREETING) $$ "a  b" \\ é`;
  const { metadata, spec } = pod({
    image: await cluster.load(busyboxImage()),
    command: ['sh', '-c', 'until [ -e said ]; do sleep 1; done; cat said'],
    annotations: {
      'podtls.io/lifetime': '10s',
      'podtls.io/reload': `exec:test -s "$PODTLS_KEY" && printf '%s|' '${text}' "$GREETING" $(id -u) >draft && mv draft said`,
    },
    container: {
      workingDir: '/work',
      env: [{ name: 'GREETING', value: 'hello' }],
      volumeMounts: [{ name: 'work', mountPath: '/work' }],
      resources: { limits: { cpu: '10m', memory: '32Mi' } },
    },
    // Longer than the test waits, so that a runner which ignored SIGTERM would fail it.
    spec: { volumes: [{ name: 'work', emptyDir: {} }], restartPolicy: 'Never', terminationGracePeriodSeconds: 600 },
  });
  await ns.create({
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name: 'app' },
    spec: { template: { metadata, spec } },
  });
  await eventually(async () => (await ns.get('Job', 'app')).status.succeeded === 1, SLOWLY);
  const [done] = await ns.list('Pod');
  expect(done.status.qosClass).toBe('Guaranteed');
  expect(await ns.logs(done.metadata.name)).toBe(`${text}|hello|1000|`);
});

test.concurrent("a failure's last lines reach an Event, from another user's container", async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'exec', podSecurity: 'baseline' });
  const image = await cluster.load(busyboxImage());
  await ns.startPod({
    annotations: {
      'podtls.io/lifetime': '10s',
      'podtls.io/reload': 'exec:echo "user $(id -u) may not" >&2; exit 7',
      'podtls.io/reload-container': 'tools',
    },
    spec: {
      containers: [container({ image }), container({ name: 'tools', image, securityContext: { runAsUser: 2000 } })],
    },
  });
  const warning = { type: 'Warning', message: expect.stringContaining('exited with 7: user 2000 may not') };
  await eventually(async () => expect(await eventsOf(ns, 'app', 'ReloadFailed')).toMatchObject([warning]), SLOWLY);
  await eventually(async () => expect(await explain(ns)).toMatch(/Problems\n(.+\n)* +ReloadFailed .*may not/), SLOWLY);
});

test.concurrent('an image with no shell is explained', async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'exec' });
  const image = await cluster.load(programImage({ name: 'no-shell', programs: ['sleep'], shell: false }));
  await ns.createPod({ image, annotations: { 'podtls.io/reload': 'exec:true' } });
  const warning = { type: 'Warning', message: expect.stringContaining('podtls.io/reload-container') };
  await eventually(async () => expect(await eventsOf(ns, 'app', 'ReloadNeedsShell')).toMatchObject([warning]), SLOWLY);
  expect(await explain(ns)).toMatch(/Problems\n(.+\n)* +ReloadNeedsShell +container podtls-reload cannot start/);
});

test.concurrent("a preset from the chart's values runs its command as the admin wrote it", async () => {
  const ns = await (await sharedCluster()).namespace({ prefix: 'exec' });
  await ns.startPod({
    annotations: { 'podtls.io/app': 'base' },
    container: { volumeMounts: [{ name: 'work', mountPath: '/work' }] },
    spec: { volumes: [{ name: 'work', emptyDir: {} }] },
  });
  await eventually(async () => expect(await ns.readFile('app', '/work/said')).toBe('$(PODTLS_POD_NAME) $$\n'), SLOWLY);
  expect(await explain(ns)).toMatch(/Preset +base, which sets/);
});
