/** What users and other admission plug-ins have written stays. */
import { expect, test } from 'vitest';
import { configOf, injected, patchFor, podWith, sidecarOf } from '../../support/injection.ts';

const everyContainer = ({ spec }) => [...spec.initContainers, ...spec.containers];
const asUser = (runAsUser) => ({ containers: [{ name: 'app', securityContext: { runAsUser } }] });

test.each([
  ['a pull policy', (each) => (each.imagePullPolicy = 'Always')],
  ['a mirror', (each) => (each.image = `mirror.example.com:5000/${each.image}`)],
  ['a digest', (each) => (each.image = `podtls@sha256:${'0'.repeat(64)}`)],
  ['resources', (each) => (each.resources = { requests: { memory: '200Mi' } })],
  ['a group', (each) => (each.securityContext = { ...each.securityContext, runAsGroup: 7 })],
  ['a hook', (each) => (each.lifecycle = { preStop: { sleep: { seconds: 5 } } })],
])('%s that a later webhook gives every container stays, even if the roots change meanwhile', (_what, change) => {
  const pod = injected(podWith(), { issuerRoots: 'OLD' });
  everyContainer(pod).forEach(change);
  expect(patchFor(pod, { issuerRoots: 'OLD' })).toEqual([]);
  const again = sidecarOf(injected(pod, { issuerRoots: 'NEW' }));
  expect({ ...again, env: [] }).toEqual({ ...sidecarOf(pod), env: [] });
  expect(again.env[0].value).toContain('NEW');
});

test("the sidecar follows a change to the app's user and resources, and keeps a mirror", () => {
  const pod = injected(podWith());
  const spec = { containers: [{ ...asUser(70).containers[0], resources: { limits: { cpu: '1', memory: '1Gi' } } }] };
  Object.assign(pod.spec.containers[0], spec.containers[0]);
  const image = `mirror.example.com/${sidecarOf(pod).image}`;
  sidecarOf(pod).image = image;
  expect(sidecarOf(injected(pod))).toEqual({ ...sidecarOf(injected(podWith(spec))), image });
});

test('the app can still read the key of a sidecar that was given another user', () => {
  const pod = injected(podWith(asUser(70)));
  sidecarOf(pod).securityContext.runAsUser = 71;
  const again = injected(pod);
  expect([sidecarOf(again).securityContext.runAsUser, configOf(again).credentials[0].keyMode]).toEqual([71, 0o444]);
});

test('a sidecar of another tag is replaced, but AlwaysPullImages is not undone', () => {
  const pod = injected(podWith());
  Object.assign(sidecarOf(pod), { image: 'podtls:older', imagePullPolicy: 'Always' });
  const again = injected(pod);
  expect(sidecarOf(again)).toEqual({ ...sidecarOf(injected(podWith())), imagePullPolicy: 'Always' });
  expect(patchFor(again)).toEqual([]);
});

const seccomp = { securityContext: { seccompProfile: { type: 'RuntimeDefault' } } };

test.each([
  ["none, as OpenShift's anyuid demands", {}, undefined],
  ['one for the pod', seccomp, 'RuntimeDefault'],
  ['one for each container', { containers: [{ name: 'app', ...seccomp }] }, 'RuntimeDefault'],
])('the sidecar has a seccomp profile where the app has one: %s', (_what, spec, type) => {
  expect(sidecarOf(injected(podWith(spec))).securityContext.seccompProfile?.type).toBe(type);
});

const mounting = (mount, volumes?) => ({ containers: [{ name: 'app', volumeMounts: [mount] }], volumes });

test("a user's own mount of a credential's volume stays", () => {
  const mount = { name: 'podtls', mountPath: '/etc/tls', readOnly: true };
  const pod = injected(podWith(mounting(mount)));
  expect(pod.spec.containers[0].volumeMounts).toMatchObject([mount, { mountPath: '/var/run/podtls' }]);
  expect(patchFor(pod)).toEqual([]);
});

test.each([
  [
    { name: 'podtls', subPath: 'ca.crt' },
    /container app mounts "ca.crt" .* never sees a renewal.*podtls.io\/mount-path/,
  ],
  [{ name: 'podtls', subPathExpr: '$(FILE)' }, /never sees a renewal/],
  [{ name: 'podtls-issuer' }, /podtls-issuer, which holds no credential/],
  [{ name: 'podtls-files-peer' }, /podtls-files-peer, which holds no credential/],
])('the mount %j is refused, and not dropped', (mount, message) => {
  expect(() => patchFor(podWith(mounting({ mountPath: '/mine', ...mount })))).toThrow(message);
});

const under = (source, mount = {}, spec = {}) =>
  podWith(
    { ...mounting({ name: 'conf', mountPath: '/etc/app', ...mount }, [{ name: 'conf', ...source }]), ...spec },
    { 'mount-path': '/etc/app/tls' },
  );
const readOnly = { readOnly: true };
const setUpAt = (mountPath) => ({ initContainers: [{ name: 'setup', volumeMounts: [{ name: 'conf', mountPath }] }] });

test.each([
  ['an emptyDir', under({ emptyDir: {} }, readOnly)],
  ['a host path, further up', under({ hostPath: { path: '/etc' } }, { ...readOnly, mountPath: '/etc/' })],
  ['a claim', under({ persistentVolumeClaim: { claimName: 'a', readOnly: true } })],
  ['an image', under({ image: { reference: 'a' } })],
  ["a ConfigMap's subPath", under({ configMap: { name: 'a' } }, { subPath: 'app' })],
  ['an emptyDir that an init container fills elsewhere', under({ emptyDir: {} }, readOnly, setUpAt('/work'))],
])('a mount path in a read-only parent is refused: %s', (_what, pod) => {
  expect(() => patchFor(pod)).toThrow(/volume conf read-only .* podtls.io\/mount-path/);
});

const own = under({ hostPath: { path: '/etc/app' } }, readOnly);
own.spec.containers[0].volumeMounts.push({ name: 'podtls', mountPath: '/etc/app/tls' });

test.each([
  ['is writable', under({ emptyDir: {} })],
  ['is a ConfigMap, in which the kubelet makes the folder', under({ configMap: { name: 'a' } }, readOnly)],
  ['gets the folder from an init container', under({ emptyDir: {} }, readOnly, setUpAt('/etc/app'))],
  ['only shares a prefix', under({ emptyDir: {} }, { ...readOnly, mountPath: '/etc/ap' })],
  ['has the folder, says the user by writing the mount', own],
])('a parent that %s is no problem', (_what, pod) => {
  expect(patchFor(injected(pod))).toEqual([]);
});
