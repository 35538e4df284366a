import { expect, test } from 'vitest';
import { configOf, injected, patchFor, podWith } from '../../support/injection.ts';

const APP = {
  name: 'app',
  image: 'app',
  ports: [{ name: 'web', containerPort: 8443 }],
  readinessProbe: {
    httpGet: { path: '/ready?$(HOME)', port: 'web', scheme: 'HTTPS', httpHeaders: [{ name: 'Host', value: 'shop' }] },
    timeoutSeconds: 3,
    periodSeconds: 7,
  },
  livenessProbe: { tcpSocket: { port: 8080 } },
  startupProbe: { grpc: { port: 8080, service: 'db' } },
};
const podOf = (container = APP, annotations = {}) =>
  podWith({ containers: [container] }, { proxy: '8443:8080', ...annotations });

test("the probes of the proxy's ports go to the sidecar, and keep their timing", () => {
  const pod = injected(podOf());
  const { port, list } = configOf(pod).credentials[0].proxy.probes;
  const [{ readinessProbe, livenessProbe, startupProbe }] = pod.spec.containers;
  expect([readinessProbe, livenessProbe, startupProbe].map(({ httpGet }) => httpGet)).toMatchObject(
    list.map(({ path }) => ({ path, port, scheme: 'HTTP' })),
  );
  expect(readinessProbe).toMatchObject({ timeoutSeconds: 3, periodSeconds: 7 });
  expect([Object.keys(livenessProbe), Object.keys(startupProbe)]).toEqual([['httpGet'], ['httpGet']]);
  expect(list).toMatchObject([
    {
      statedPort: 8443,
      timeoutSeconds: 3,
      request: { kind: 'http', path: '/ready?$(HOME)', headers: [['Host', 'shop']] },
    },
    { statedPort: 8080, timeoutSeconds: 1, request: { kind: 'tcp' } },
    { request: { kind: 'grpc', service: 'db' } },
  ]);
});

test('an HTTPS probe of an app that speaks HTTP/2 does too', () => {
  const { list } = configOf(injected(podOf(APP, { proxy: '8443:8080/h2' }))).credentials[0].proxy.probes;
  expect(list[0].request.kind).toBe('h2');
});

test.each([
  [{ exec: { command: ['true'] } }],
  [{ httpGet: { port: 9000 } }],
  [{ httpGet: { port: 'unknown' } }],
  [{ tcpSocket: { port: 8080, host: '127.0.0.1' } }],
])('the probe %j stays as it is', (readinessProbe) => {
  const pod = injected(podOf({ name: 'app', image: 'app', readinessProbe }));
  expect(pod.spec.containers[0].readinessProbe).toEqual(readinessProbe);
  expect(configOf(pod).credentials[0].proxy.probes).toBeUndefined();
});

test('a pod that comes again needs no patch, follows a changed route, and gets its probes back without one', () => {
  const pod = injected(podOf());
  expect(patchFor(pod)).toEqual([]);

  pod.metadata.annotations['podtls.io/proxy'] = '9443:8080';
  const moved = injected(pod);
  expect(moved.spec.containers[0].readinessProbe).toEqual(APP.readinessProbe);
  expect(moved.spec.containers[0].livenessProbe.httpGet.port).toBe(configOf(moved).credentials[0].proxy.probes.port);

  delete moved.metadata.annotations['podtls.io/proxy'];
  expect(injected(moved).spec.containers[0]).toMatchObject(APP);
  expect(injected(moved).spec.containers[0].livenessProbe).toEqual(APP.livenessProbe);
});

test.each(['{', 'null', '{"httpGet":{"port":8080,"httpHeaders":"x"}}'])('a forged header of %s is ignored', (value) => {
  const httpGet = { path: '/podtls/x', port: 9000, httpHeaders: [{ name: 'podtls-stated-probe', value }] };
  const pod = injected(podOf({ name: 'app', image: 'app', readinessProbe: { httpGet } }));
  expect(pod.spec.containers[0].readinessProbe).toEqual({ httpGet });
});

test("the probes' port differs with the TLS port, as hostNetwork needs, and avoids the pod's own ports", () => {
  const portOf = (proxy, ports = []) =>
    configOf(injected(podOf({ ...APP, ports }, { proxy }))).credentials[0].proxy.probes.port;
  const usual = portOf('8443:8080');
  expect(portOf('9100:8080')).not.toBe(usual);
  expect(portOf('8443:8080', [{ containerPort: usual }])).toBe(usual + 1);
});
