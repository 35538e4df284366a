import { expect, test } from 'vitest';
import { trimPod } from '../../../issuer/cache/objects.ts';
import { configOf, injected, patchFor, podWith, sidecarOf } from '../../support/injection.ts';

const APP = {
  name: 'app',
  image: 'redis:7',
  workingDir: '/data',
  env: [{ name: 'HEAP', valueFrom: { resourceFieldRef: { resource: 'limits.memory' } } }],
  envFrom: [{ secretRef: { name: 'redis' } }],
  volumeMounts: [{ name: 'data', mountPath: '/data' }],
  securityContext: { runAsUser: 999, allowPrivilegeEscalation: false },
  args: ['--tls-port', '6379'],
  ports: [{ containerPort: 6379 }],
  readinessProbe: { tcpSocket: { port: 6379 } },
  lifecycle: { preStop: { sleep: { seconds: 5 } } },
};
const RELOAD = { reload: 'exec:echo $(HEAP) $$,' };
const withApp = (annotations = RELOAD, app = {}, spec = {}) =>
  podWith({ containers: [{ ...APP, ...app }], ...spec }, annotations);
const reloadContainerOf = (pod, name = 'podtls-reload') => pod.spec.initContainers.find((each) => each.name === name);
const initNames = (pod) => pod.spec.initContainers.map(({ name }) => name);

test("the reload container is the last init container, with the app's surroundings and none of its ports, probes or hooks", () => {
  const annotations = { ...RELOAD, 'mount-path': '/tls', 'file-names': 'tls.crt=a.crt' };
  const pod = injected(withApp(annotations, {}, { initContainers: [{ name: 'migrate', image: 'x' }] }));
  const { image, workingDir, envFrom, securityContext } = APP;
  const reloadContainer = reloadContainerOf(pod);
  expect(initNames(pod)).toEqual(['podtls', 'migrate', 'podtls-reload']);
  expect(reloadContainer).toMatchObject({ image, workingDir, envFrom, securityContext, restartPolicy: 'Always' });
  for (const field of ['args', 'ports', 'readinessProbe', 'lifecycle.preStop.sleep'])
    expect(reloadContainer).not.toHaveProperty(field);
  expect(reloadContainer.command.at(-1)).toBe('echo $$(HEAP) $$$$,');
  expect(reloadContainer.env).toContainEqual({ name: 'PODTLS_CERT', value: '/tls/a.crt' });
  expect(reloadContainer.env.at(-1).valueFrom.resourceFieldRef.containerName).toBe('app');

  const shared = { name: 'podtls-reload', mountPath: configOf(pod).credentials[0].runnerDirectory };
  // The command's reads must not count as the app's.
  const [data, files] = pod.spec.containers[0].volumeMounts;
  expect(reloadContainer.volumeMounts).toEqual([data, { ...files, readOnly: true }, shared]);
  expect(sidecarOf(pod).volumeMounts).toContainEqual(shared);
  expect(pod.spec.volumes.map(({ name }) => name)).toContain(shared.name);
  expect(pod.spec).not.toHaveProperty('shareProcessNamespace');
});

test.each([
  [{}, 'first'],
  [{ containers: 'app' }, 'redis:7'],
  [{ 'reload-container': 'app' }, 'redis:7'],
])('with %j the image is %s', (annotations, image) => {
  const pod = podWith({ containers: [{ name: 'first', image: 'first' }, APP] }, { ...RELOAD, ...annotations });
  expect(reloadContainerOf(injected(pod)).image).toBe(image);
});

test.each([
  ['BestEffort', undefined, {}],
  ['Burstable', { requests: { cpu: '1' } }, { requests: { cpu: '1m', memory: '8Mi' }, limits: { memory: '256Mi' } }],
  [
    'Guaranteed',
    { limits: { cpu: '1', memory: '1Gi' } },
    { requests: { cpu: '200m', memory: '256Mi' }, limits: { cpu: '200m', memory: '256Mi' } },
  ],
])('a %s pod stays so', (_, resources, expected) => {
  expect(reloadContainerOf(injected(withApp(RELOAD, { resources }))).resources).toEqual(expected);
});

test('a pod that comes again keeps its reload container, which follows a changed app, and goes with the annotation', () => {
  const pod = injected(withApp({ ...RELOAD, 'peer.podtls.io/reload': 'exec:true' }));
  expect(initNames(pod)).toEqual(['podtls', 'podtls-reload', 'podtls-reload-peer']);
  reloadContainerOf(pod).resources = { limits: { memory: '1Gi' } };
  expect(patchFor(pod)).toEqual([]);

  pod.spec.containers[0].image = 'redis:8';
  expect(reloadContainerOf(injected(pod))).toMatchObject({
    image: 'redis:8',
    resources: { limits: { memory: '1Gi' } },
  });

  delete pod.metadata.annotations['podtls.io/reload'];
  const after = injected(pod);
  expect(initNames(after)).toEqual(['podtls', 'podtls-reload-peer']);
  expect(JSON.stringify(after)).not.toContain('"podtls-reload"');
});

test.each([
  [withApp({ ...RELOAD, 'reload-container': 'tools' }), 'names "tools", but the containers are app'],
  [withApp(RELOAD, { name: 'podtls-reload' }), 'container podtls-reload has the name'],
  [withApp(RELOAD, {}, { volumes: [{ name: 'podtls-reload', hostPath: { path: '/x' } }] }), 'volume podtls-reload'],
])('refusal %#', (pod, reason) => {
  expect(() => patchFor(pod)).toThrow(reason);
});

test("the reload container's start says nothing about when the app read its roots", () => {
  const running = (name, startedAt) => [{ name, state: { running: { startedAt } } }];
  const status = {
    initContainerStatuses: running('podtls-reload', '2020-01-01'),
    containerStatuses: running('app', '2021-01-01'),
  };
  expect(trimPod({ ...injected(withApp()), status }).credentials[0].appStartedAt).toBe(Date.parse('2021-01-01'));
});

test.each([
  ['nginx', {}, 0, 0o444],
  ['nginx', { runAsUser: 101 }, 101, 0o400],
  ['haproxy', {}, 99, 0o444],
  ['postgresql', { runAsUser: 0 }, 999, 0o400],
])('the preset %s with %j has the sidecar run as %i', (app, securityContext, user, mode) => {
  const pod = injected(
    podWith(
      {
        containers: [
          { ...APP, securityContext },
          { name: 'other', image: 'x' },
        ],
      },
      { app },
    ),
  );
  expect([sidecarOf(pod).securityContext.runAsUser, configOf(pod).credentials[0].keyMode]).toEqual([user, mode]);
});

test('a preset never makes the sidecar root in a pod that forbids it, or that gets no signal', () => {
  const strict = podWith({ securityContext: { runAsNonRoot: true } }, { app: 'nginx' });
  expect(() => patchFor(strict)).toThrow(/which podtls.io\/app: nginx sets, sends a signal/);
  expect(sidecarOf(injected(podWith({}, { app: 'nginx', reload: 'none' }))).securityContext.runAsNonRoot).toBe(true);
});
