/** A hand-written sidecar against the real issuer. OpenSSL makes the CSRs. */
import { expect, test } from 'vitest';
import { NAMESPACES, PODS } from '../../../kube/resources.ts';
import { REFUSALS } from '../../../shared/contract/refusal.ts';
import { opensslCsr, withBadSignature } from '../../support/csr.ts';
import { verifyStrictly } from '../../support/openssl.ts';
import { eventually, NAMESPACE, startRig } from '../../support/rig.ts';

const ask = { request: { credential: 'default', class: 'default', names: ['pod'] }, podIPs: ['10.0.0.7'] };
const subject = {
  commonName: 'shop/default',
  dnsNames: ['10-0-0-7.shop.pod.cluster.local'],
  ips: ['10.0.0.7'],
  uris: [],
};

async function setUp() {
  const rig = await startRig();
  const pod = await rig.createPod();
  await pod.reportIPs(ask.podIPs);
  const offer = await rig.call('/v1/offer', pod, { ...ask, waitSeconds: 10 });
  const sign = (csr, caller = pod) => rig.call('/v1/credential', caller, { ...ask, csrs: [{ csr }] });
  const change = async (fields) => rig.cluster.put(PODS, { ...rig.cluster.list(PODS)[0], ...fields });
  return { rig, pod, offer, sign, change };
}

function expectRefusal({ status, body }, code, message = /./) {
  expect({ status, ...body }).toMatchObject({
    status: REFUSALS[code].status,
    code,
    message: expect.stringMatching(message),
  });
}

test('an honest CSR from OpenSSL is signed, and unknown fields do no harm', async () => {
  const { rig, pod, offer } = await setUp();
  expect(offer.body.grant).toEqual({ kind: 'certificates', subjects: [subject], usages: ['client', 'server'] });
  const csr = opensslCsr(subject, {
    extensions: ['basicConstraints=CA:FALSE', 'extendedKeyUsage=serverAuth,clientAuth'],
  });
  const { body } = await rig.call('/v1/credential', pod, {
    ...ask,
    future: 1,
    csrs: [{ csr: `note\r\n${csr.replaceAll('\n', '\r\n')}` }],
  });
  expect(verifyStrictly(body.chains[0], offer.body.trust, '-verify_ip', '10.0.0.7')).toContain('OK');
});

test('each dishonest CSR is refused with its code, and nothing is signed', async () => {
  const { rig, sign } = await setUp();
  const csrs = [
    ['CsrBadSignature', withBadSignature(opensslCsr(subject))],
    ['CsrBadSignature', opensslCsr(subject, { flags: ['-sha1'] })],
    ['CsrWeakKey', opensslCsr(subject, { key: ['rsa:1024'] })],
    ['CsrWeakKey', opensslCsr(subject, { key: ['ec', '-pkeyopt', 'ec_paramgen_curve:P-224'] })],
    ['CsrWeakKey', opensslCsr(subject, { key: ['ec', '-pkeyopt', 'ec_paramgen_curve:secp256k1'] })],
    ['CsrMismatch', opensslCsr({ ...subject, dnsNames: [...subject.dnsNames, 'kubernetes.default.svc'] })],
    ['CsrMismatch', opensslCsr({ ...subject, ips: [] })],
    ['CsrMismatch', opensslCsr(subject, { moreNames: ['email:a@example.com'] })],
    ['CsrMismatch', opensslCsr({ ...subject, commonName: 'admin' })],
    ['CsrMismatch', opensslCsr(subject, { moreSubject: '/O=system:masters' })],
    ['CsrMismatch', opensslCsr(subject, { extensions: ['extendedKeyUsage=serverAuth,clientAuth,codeSigning'] })],
    ['CsrForbiddenExtension', opensslCsr(subject, { extensions: ['basicConstraints=critical,CA:TRUE'] })],
    ['CsrForbiddenExtension', opensslCsr(subject, { extensions: ['keyUsage=keyCertSign'] })],
    ['CsrForbiddenExtension', opensslCsr(subject, { extensions: ['1.2.3.4=ASN1:NULL'] })],
    ['CsrMalformed', 'hello'],
    ['CsrMalformed', opensslCsr(subject).repeat(2)],
    [
      'CsrMalformed',
      opensslCsr(subject)
        .replace(/\n.{64}\n-/, '\n-')
        .replace(/\n.{64}/, ''),
    ],
  ];
  for (const [code, csr] of csrs) expectRefusal(await sign(csr), code);
  expect(rig.log().filter((line) => line.audit)).toEqual([]);
});

test.each([
  ['no token', 'TokenMissing', () => undefined],
  ['an unknown token', 'TokenInvalid', () => 'hello'],
  ['a wrong audience', 'TokenWrongAudience', ({ cluster }, pod) => cluster.tokenFor(pod, 'api')],
  [
    'an unbound token',
    'TokenNotBound',
    ({ cluster }) => cluster.tokenFor({ metadata: { namespace: NAMESPACE } }, 'podtls.io/issuer'),
  ],
  ['no node claim', 'NodeMismatch', ({ cluster }, { metadata }) => cluster.tokenFor({ metadata }, 'podtls.io/issuer')],
  [
    'another node',
    'NodeMismatch',
    ({ cluster }, { metadata }) => cluster.tokenFor({ metadata, spec: { nodeName: 'x' } }, 'podtls.io/issuer'),
  ],
])('%s is refused at every route as %s', async (_what, code, tokenOf) => {
  const { rig, pod } = await setUp();
  const body = { ...ask, credential: 'default', port: 1, stale: true, csrs: [{ csr: opensslCsr(subject) }] };
  for (const route of ['offer', 'credential', 'served', 'eviction']) {
    expectRefusal(await rig.call(`/v1/${route}`, tokenOf(rig, pod.pod), body), code);
  }
});

test.each([
  ['deleted', ({ rig }) => rig.cluster.delete(PODS, { namespace: NAMESPACE, name: 'web' })],
  ['replaced by one of its name', ({ pod, change }) => change({ metadata: { ...pod.pod.metadata, uid: 'another' } })],
  ['finished', ({ change }) => change({ status: { phase: 'Succeeded', podIPs: [{ ip: '10.0.0.7' }] } })],
])('a remembered token is refused once its pod is %s', async (_what, act) => {
  const scene = await setUp();
  await act(scene);
  expectRefusal(await scene.sign(opensslCsr(subject)), 'PodGone');
});

test.each([
  ['terminating', { deletionTimestamp: new Date() }],
  ['without our label, and so read live', { labels: {} }],
])('a pod that is %s is served', async (_what, metadata) => {
  const { pod, sign, change } = await setUp();
  await change({ metadata: { ...pod.pod.metadata, ...metadata } });
  expect((await sign(opensslCsr(subject))).status).toBe(200);
});

test('opt-in is checked at the second step too, and the pod is told once', async () => {
  const { rig, sign } = await setUp();
  rig.cluster.put(NAMESPACES, { metadata: { name: NAMESPACE, labels: { 'podtls.io/injection': 'disabled' } } });
  for (const _ of [1, 2])
    expectRefusal(await sign(opensslCsr(subject)), 'NamespaceNotOptedIn', /kubectl label namespace shop/);
  await eventually(() => expect(rig.events()).toMatchObject([{ type: 'Warning', reason: 'NamespaceNotOptedIn' }]));
});

test.each(['podtls', 'kube-system'])('%s is never served, even with the label', async (namespace) => {
  const { rig } = await setUp();
  rig.putNamespace(namespace);
  const pod = rig.cluster.put(PODS, { metadata: { namespace, name: 'x' }, spec: { nodeName: 'n' } });
  expectRefusal(
    await rig.call('/v1/offer', rig.cluster.tokenFor(pod, 'podtls.io/issuer'), ask),
    'NamespaceNotOptedIn',
    /never/,
  );
});

test('malformed and oversized bodies are refused with the cause, and the issuer goes on', async () => {
  const { rig, pod } = await setUp();
  const bodies = [
    ['{"request":', /JSON/],
    ['', /JSON/],
    ['null', /body/],
    [{ ...ask, podIPs: ['nonsense'] }, /podIPs\[0\]/],
    [{ ...ask, request: { ...ask.request, class: '../x' } }, /request.class/],
    [{ ...ask, request: { ...ask.request, names: ['dns=*.example.com'] } }, /wildcard/],
    [{ ...ask, request: { ...ask.request, names: Array(65).fill('pod') } }, /64/],
  ];
  for (const [body, message] of bodies)
    expectRefusal(await rig.call('/v1/offer', pod, body), 'MalformedRequest', message);
  expectRefusal(await rig.call('/v1/offer', pod, ask, { 'content-type': 'text/xml' }), 'MalformedRequest');
  expectRefusal(await rig.call('/v1/credential', pod, ask), 'MalformedRequest', /csrs/);
  expectRefusal(
    await rig.call('/v1/offer', pod, { ...ask, padding: 'x'.repeat(2 ** 20) }),
    'RequestTooLarge',
    /1048576/,
  );
  expectRefusal(await rig.call('/v2/offer', pod, ask), 'UnknownRoute');
  expect((await rig.call('/v1/offer', pod, ask)).status).toBe(200);
});
