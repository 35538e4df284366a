import { expect, test } from 'vitest';
import { injected, patchFor, podWith } from '../../support/injection.ts';

const REFUSAL = /container shipper, which .*podtls.io\/containers leaves out, .* shareProcessNamespace: true/;
const onlyApp = { app: 'nginx', containers: 'app' };
const app = { name: 'app', securityContext: { runAsUser: 101 } };
const shipper = (securityContext = {}) => ({
  name: 'shipper',
  securityContext: { runAsUser: 2000, allowPrivilegeEscalation: false, ...securityContext },
});
const anyShipper = { name: 'shipper' };
const beside = (container) => ({ containers: [app, container] });

test.each([
  ["has its image's user", beside(anyShipper), onlyApp],
  ["has the app's user", beside(shipper({ runAsUser: 101 })), onlyApp],
  ["has the sidecar's user", beside(shipper()), { ...onlyApp, 'run-as-user': '2000' }],
  ['is root', beside(shipper({ runAsUser: 0 })), onlyApp],
  ['may gain privileges', beside(shipper({ allowPrivilegeEscalation: undefined })), onlyApp],
  ['may trace others', beside(shipper({ capabilities: { add: ['SYS_PTRACE'] } })), onlyApp],
  ['runs beside an app that may become its user', { containers: [{ name: 'app' }, shipper()] }, onlyApp],
  ['is an init container', { containers: [app], initContainers: [anyShipper] }, onlyApp],
  ['lacks only a further credential', beside(anyShipper), { app: 'nginx', 'peer.podtls.io/containers': 'app' }],
  [
    'has the user that a preset gives the sidecar',
    { containers: [shipper(), app] },
    { app: 'nginx', 'peer.podtls.io/containers': 'app' },
  ],
  ['lacks a credential of roots alone, and has no other', beside(anyShipper), { ...onlyApp, 'trust-only': 'true' }],
])('a signal is refused where a container that is left out %s', (_what, spec, annotations) => {
  expect(() => patchFor(podWith(spec, annotations))).toThrow(REFUSAL);
});

const roots = { 'roots.podtls.io/trust-only': 'true', 'roots.podtls.io/containers': 'app' };
const mesh = [anyShipper, { ...shipper(), name: 'istio-proxy', restartPolicy: 'Always' }];

test.each([
  ['no container is left out', beside(anyShipper), { app: 'nginx' }],
  ['the pod asks for it', { ...beside(anyShipper), shareProcessNamespace: true }, onlyApp],
  ['the other container is an unprivileged user of its own', beside(shipper()), onlyApp],
  ['the other container lacks only further roots', beside(anyShipper), { app: 'nginx', ...roots }],
  ['the other container ends before the sidecar starts', { containers: [app], initContainers: mesh }, onlyApp],
])('processes are shared where %s', (_what, spec, annotations) => {
  const pod = injected(podWith(spec, annotations));
  expect(pod.spec.shareProcessNamespace).toBe(true);
  expect(patchFor(pod)).toEqual([]);
});

test("a container that a later webhook adds is refused only if the shared namespace is the webhook's doing", () => {
  const afterAnotherWebhook = (spec) => {
    const pod = injected(podWith({ containers: [app], ...spec }, onlyApp));
    pod.spec.containers.push(anyShipper);
    return pod;
  };
  expect(() => patchFor(afterAnotherWebhook({}))).toThrow(REFUSAL);
  expect(patchFor(afterAnotherWebhook({ shareProcessNamespace: true }))).toEqual([]);
});
