import fc from 'fast-check';
import { expect, test } from 'vitest';
import { configOf, injected, patchFor, podWith, sidecarOf, withoutOurs } from '../../support/injection.ts';

const names = (list) => list.map(({ name }) => name);
const MOUNT = { name: 'podtls', mountPath: '/var/run/podtls' };

test('a bare pod with only generateName is injected, and its name plays no part', () => {
  const pod = injected(podWith());
  expect(sidecarOf(pod)).toMatchObject({ restartPolicy: 'Always', startupProbe: { exec: {} } });
  expect(pod.spec.containers[0].volumeMounts).toMatchObject([MOUNT]);
  expect(pod.spec.volumes[0]).toMatchObject({ name: 'podtls', emptyDir: { medium: 'Memory', sizeLimit: '8Mi' } });
  expect(JSON.stringify(patchFor(podWith()))).not.toContain('web-');
});

test.each([[[]], [null]])('lists that are %j take our items too', (empty) => {
  const pod = podWith({ initContainers: empty, volumes: empty, containers: [{ name: 'app', volumeMounts: empty }] });
  pod.metadata.labels = empty && {};
  expect(injected(JSON.parse(JSON.stringify(pod))).spec.containers[0].volumeMounts).toMatchObject([MOUNT]);
});

test("any pod keeps the user's fields, known or not, and a second pass changes nothing", () => {
  const name = fc.constantFrom('a', 'b', 'c', 'd', 'istio-proxy', 'linkerd-proxy');
  const optional = { requiredKeys: ['name'], noNullPrototype: true };
  const mounts = fc.array(
    fc.record({ name, mountPath: fc.constantFrom('/data', '/var/run', '/var/run/podtls2') }, { noNullPrototype: true }),
    { minLength: 1 },
  );
  const securityContext = fc.record({ runAsUser: fc.constantFrom(0, 1000, 2000) }, { noNullPrototype: true });
  const container = fc.record(
    { name, volumeMounts: mounts, securityContext, restartPolicy: fc.constant('Always'), futureField: fc.string() },
    optional,
  );
  const containers = fc.uniqueArray(container, { selector: (each) => each.name, minLength: 1 });
  const spec = fc.record(
    { containers, initContainers: containers, hostNetwork: fc.boolean(), future: fc.nat() },
    { requiredKeys: ['containers'] },
  );
  const annotations = fc.constantFrom(
    {},
    { 'peer.podtls.io/class': 'peer' },
    { 'mount-path': '/tls', 'memory-limit': '1Gi' },
  );
  const property = fc.property(spec, annotations, (fields, asked) => {
    const pod = podWith(fields, asked);
    const result = injected(pod);
    expect(withoutOurs(result)).toEqual(pod);
    expect(patchFor(result)).toEqual([]);
  });
  fc.assert(property, { seed: 2, numRuns: 300 });
});

test('a pod injected by another release gets one current sidecar', () => {
  const pod = podWith({ initContainers: [{ name: 'setup' }] });
  const old = injected(pod, { image: 'podtls:0.0.1' });
  sidecarOf(old).livenessProbe = { exec: { command: ['old'] } };
  expect(injected(old)).toEqual(injected(pod));
});

test('a copied pod with new annotations loses what the old ones gave it', () => {
  const copy = injected(podWith({}, { 'peer.podtls.io/class': 'peer', 'mount-path': '/old' }));
  copy.metadata.annotations = podWith().metadata.annotations;
  expect(injected(copy)).toEqual(injected(podWith()));
});

test.each([
  ['its sidecar', (pod) => delete pod.spec.initContainers],
  ['its volumes', (pod) => delete pod.spec.volumes],
  ['its mounts', (pod) => delete pod.spec.containers[0].volumeMounts],
  ['its label', (pod) => delete pod.metadata.labels],
  ['its sidecar and volumes', (pod) => delete pod.spec.initContainers && delete pod.spec.volumes],
  ['all but our label', (pod) => Object.assign(pod, { spec: podWith().spec })],
])('an injected pod that has lost %s is made whole', (_what, damage) => {
  const pod = injected(podWith());
  damage(pod);
  expect(injected(pod)).toEqual(injected(podWith()));
});

test("a later webhook's container gets its mount, and nothing else changes", () => {
  const limits = { cpu: '1', memory: '1Gi' };
  const app = { name: 'app', securityContext: { runAsUser: 1000 }, resources: { limits } };
  const pod = injected(podWith({ containers: [app] }, { 'cpu-limit': '0.5' }));
  const sidecar = sidecarOf(pod);
  // What the API server's defaults and other mutators do between the two calls.
  sidecar.terminationMessagePath = '/dev/termination-log';
  sidecar.resources = JSON.parse(JSON.stringify(sidecar.resources).replaceAll('0.5', '500m'));
  sidecar.env.unshift({ name: 'HTTPS_PROXY', value: 'http://proxy' });
  sidecar.volumeMounts.push({ name: 'kube-api-access', mountPath: '/var/run/secrets' });
  expect(patchFor(pod)).toEqual([]);

  pod.spec.containers.push({ name: 'late', securityContext: { runAsUser: 1337 } });
  expect(patchFor(pod)).toMatchObject([{ op: 'add', path: '/spec/containers/1/volumeMounts', value: [MOUNT] }]);
});

test('the token is mounted in the sidecar alone', () => {
  const { spec } = injected(podWith({ automountServiceAccountToken: false, initContainers: [{ name: 'setup' }] }));
  const token = spec.volumes.find((volume) => volume.projected);
  expect(token.projected.sources[0].serviceAccountToken.audience).toBe('podtls.io/issuer');
  const holders = [...spec.initContainers, ...spec.containers].filter((each) =>
    names(each.volumeMounts).includes(token.name),
  );
  expect(names(holders)).toEqual(['podtls']);
  expect(spec.automountServiceAccountToken).toBe(false);
});

test.each([
  [['setup'], ['podtls', 'setup']],
  [
    ['istio-init', 'istio-proxy*', 'setup'],
    ['istio-init', 'istio-proxy', 'podtls', 'setup'],
  ],
  [
    ['linkerd-init', 'linkerd-proxy*'],
    ['linkerd-init', 'linkerd-proxy', 'podtls'],
  ],
  [
    ['logger*', 'istio-init'],
    ['podtls', 'logger', 'istio-init'],
  ],
])('among the init containers %j the order is %j', (before, after) => {
  const initContainers = before.map((name) =>
    name.endsWith('*') ? { name: name.slice(0, -1), restartPolicy: 'Always' } : { name },
  );
  const { spec } = injected(podWith({ initContainers }));
  expect(names(spec.initContainers)).toEqual(after);
  for (const each of spec.initContainers.filter(({ name }) => name !== 'podtls')) {
    expect(each.volumeMounts).toMatchObject([MOUNT]);
    expect('subPath' in each.volumeMounts[0]).toBe(after.indexOf(each.name) > after.indexOf('podtls'));
  }
});

test('configured pull secrets follow the inherited ones, once', () => {
  const settings = { imagePullSecrets: ['ours', 'inherited'] };
  const pod = injected(podWith({ imagePullSecrets: [{ name: 'inherited' }] }), settings);
  expect(names(pod.spec.imagePullSecrets)).toEqual(['inherited', 'ours']);
  expect(patchFor(pod, settings)).toEqual([]);
});

test('`containers` and `mount-path` choose where each credential appears', () => {
  const annotations = { containers: 'b', 'mount-path': '/etc/tls/', 'peer.podtls.io/class': 'peer' };
  const { spec } = injected(podWith({ containers: [{ name: 'a' }, { name: 'b' }] }, annotations));
  const paths = spec.containers.map(({ volumeMounts }) => volumeMounts.map(({ mountPath }) => mountPath));
  expect(paths).toEqual([['/var/run/podtls-peer'], ['/etc/tls', '/var/run/podtls-peer']]);
});

test("the kubelet finds no variable to expand in a user's text", () => {
  const pod = injected(podWith({}, { reload: 'http://127.0.0.1:1/$(PODTLS_POD_IPS)' }));
  expect(JSON.stringify(sidecarOf(pod))).not.toContain('$(');
  expect(configOf(pod).credentials[0].reload.url).toBe('http://127.0.0.1:1/$(PODTLS_POD_IPS)');
});

const FACTS = { issuerRoots: 'ROOTS', issuerAddress: '10.96.0.9' };

test.each([{}, { hostNetwork: true }, { dnsPolicy: 'Default' }, { dnsPolicy: 'None' }])(
  "with %j the sidecar has the issuer's roots and address, and needs no object to start",
  (spec) => {
    const pod = injected(podWith(spec), FACTS);
    expect(configOf(pod).issuer).toMatchObject({ roots: 'ROOTS', address: '10.96.0.9' });
    expect(pod.spec.volumes.at(-1).projected.sources[1].configMap).toMatchObject({ optional: true });
    expect(pod.spec.dnsPolicy).toBe(spec.dnsPolicy);
    expect('ports' in sidecarOf(pod)).toBe(!spec.hostNetwork);
  },
);

test('a sidecar from `podtls inject`, or from before a rotation, gets the present roots and address', () => {
  expect(injected(injected(podWith()), FACTS)).toEqual(injected(podWith(), FACTS));
  expect(injected(injected(podWith(), { issuerRoots: 'OLD' }), FACTS)).toEqual(injected(podWith(), FACTS));
});

test('no mount has a subPath under `layout: files`, since Kata Containers has none', () => {
  const { spec } = injected(podWith({ initContainers: [{ name: 'setup' }] }, { layout: 'files' }));
  expect(JSON.stringify(spec)).not.toContain('subPath');
  expect(spec.containers[0].volumeMounts).toEqual([{ ...MOUNT, readOnly: true }]);
});

test('a pod that opts out, or is in an exempt namespace, is left alone', () => {
  expect(patchFor(podWith({}, { inject: ' False ', nonsense: '' }))).toEqual([]);
  expect(patchFor(podWith(), {}, 'kube-system')).toEqual([]);
  expect(patchFor(podWith(), {}, 'podtls')).toEqual([]);
});
