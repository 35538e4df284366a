// Takes about 15 s.
/** A hand-written sidecar, with real tokens, against the installed issuer. */
import { createSign } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { opensslCsr, withBadSignature } from '../../test/support/csr.ts';
import { verifyStrictly } from '../../test/support/openssl.ts';
import { callIssuer, eventually, sharedCluster } from '../support/index.ts';

const ask = { request: { credential: 'default', class: 'default', names: ['pod'] }, podIPs: [] };
const unscheduled = { inject: false, spec: { schedulerName: 'nobody' } };
let cluster;
let ns;
let token;
let subject;

beforeAll(async () => {
  cluster = await sharedCluster();
  ns = await cluster.namespace({ prefix: 'refusals' });
  await ns.startPod({ name: 'honest', inject: false });
  token = await ns.token('honest');
  const offer = await callIssuer(ns, '/v1/offer', { token, body: { ...ask, waitSeconds: 10 } });
  [subject] = offer.body.grant.subjects;
});

const sign = (csr, call = { token }) =>
  callIssuer(ns, '/v1/credential', { body: { ...ask, csrs: [{ csr }] }, ...call });
const refusal = ({ status, body }) => `${status} ${body.code}: ${body.message}`;

test('an honest CSR is signed', async () => {
  const { body } = await sign(opensslCsr(subject));
  for (const ip of await ns.podIPs('honest'))
    expect(verifyStrictly(body.chains[0], await ns.trust(), '-verify_ip', ip)).toContain('OK');
});

test.each([
  ['no token', /^401 TokenMissing: send/, async () => undefined],
  ['no real token', /^401 TokenInvalid/, async () => 'hello'],
  [
    'a wrong audience',
    /^401 TokenWrongAudience: .*podtls.io\/issuer/,
    () => ns.token('honest', { audiences: ['other'] }),
  ],
  ["the API server's audience", /^401 TokenWrongAudience/, () => ns.token('honest', { audiences: [] })],
  ['an unbound token', /^401 TokenNotBound: .*not bound to a pod/, () => ns.token('honest', { boundObjectRef: null })],
])('%s is refused', async (_what, expected, tokenOf) => {
  expect(refusal(await sign(opensslCsr(subject), { token: await tokenOf() }))).toMatch(expected);
});

test("a deleted pod's token is refused, although its signature is good", async () => {
  await ns.createPod({ name: 'gone', inject: false, spec: { nodeName: 'node-1' } });
  const call = { token: await ns.token('gone'), body: { ...ask, request: { ...ask.request, names: ['spiffe'] } } };
  expect((await callIssuer(ns, '/v1/offer', call)).status).toBe(200);
  await ns.delete('Pod', 'gone', { gracePeriodSeconds: 0 });
  expect(refusal(await callIssuer(ns, '/v1/offer', call))).toMatch(/^(403 PodGone|401 TokenInvalid): .*deleted/);
});

test("a deleted service account's token is refused, although its pod is still there", async () => {
  await ns.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'brief' } });
  await ns.createPod({ name: 'orphan', inject: false, spec: { nodeName: 'node-1', serviceAccountName: 'brief' } });
  const call = { token: await ns.token('orphan'), body: { ...ask, request: { ...ask.request, names: ['spiffe'] } } };
  expect((await callIssuer(ns, '/v1/offer', call)).status).toBe(200);
  await ns.delete('ServiceAccount', 'brief');
  await eventually(async () =>
    expect(refusal(await callIssuer(ns, '/v1/offer', call))).toMatch(/^401 TokenInvalid: .*service account .* deleted/),
  );
});

test('a token with no node claim is refused, also once its pod is scheduled', async () => {
  await ns.createPod({ name: 'early', ...unscheduled });
  const call = { token: await ns.token('early'), body: ask };
  await ns.call('POST', `/api/v1/namespaces/${ns.name}/pods/early/binding`, {
    metadata: { name: 'early' },
    target: { name: 'node-1' },
  });
  expect(refusal(await callIssuer(ns, '/v1/offer', call))).toMatch(/^403 NodeMismatch: the token names no node/);
});

test("a token whose node claim is not the pod's node is refused", async () => {
  // No API call makes such a token, so this one is signed with the test cluster's own key.
  const forged = withNodeClaim(cluster, token, 'node-2');
  expect(refusal(await callIssuer(ns, '/v1/offer', { token: forged, body: ask }))).toMatch(
    /^403 NodeMismatch: .*node-2/,
  );
});

test('a namespace that is not opted in is refused, and its pod is told', async () => {
  const outside = await cluster.namespace({ injection: false });
  await outside.createPod({ spec: { nodeName: 'node-1' } });
  const reply = await callIssuer(ns, '/v1/offer', { token: await outside.token('app'), body: ask });
  expect(refusal(reply)).toMatch(/^403 NamespaceNotOptedIn: .*kubectl label namespace/);
  await eventually(async () =>
    expect(await outside.kubectl('describe', 'pod', 'app')).toMatch(/Warning +NamespaceNotOptedIn/),
  );
  expect((await outside.get('Pod', 'app')).spec.initContainers).toBeUndefined();
});

test.each([
  ['a bad signature', /^400 CsrBadSignature/, () => withBadSignature(opensslCsr(subject))],
  ['a weak key', /^400 CsrWeakKey: .*2048/, () => opensslCsr(subject, { key: ['rsa:1024'] })],
  ['an extra name', /^403 CsrMismatch: .*example.com/, () => opensslCsr(subject, { moreNames: ['DNS:example.com'] })],
  [
    'CA:TRUE',
    /^403 CsrForbiddenExtension: .*CA:TRUE/,
    () => opensslCsr(subject, { extensions: ['basicConstraints=CA:TRUE'] }),
  ],
  ['no PEM', /^400 CsrMalformed/, () => 'hello'],
])('a CSR with %s is refused', async (_what, expected, csrOf) => {
  expect(refusal(await sign(csrOf()))).toMatch(expected);
});

test.each([
  ['malformed', /^400 MalformedRequest: body.request/, { request: 5 }],
  ['oversized', /^413 RequestTooLarge: .*limit/, { ...ask, padding: 'x'.repeat(2 ** 20) }],
])('a body that is %s is refused', async (_what, expected, body) => {
  expect(refusal(await callIssuer(ns, '/v1/offer', { token, body }))).toMatch(expected);
});

function withNodeClaim({ dir }, real, name) {
  const [header, payload] = real.split('.');
  const claims = JSON.parse(Buffer.from(payload, 'base64url'));
  claims['kubernetes.io'].node.name = name;
  const signed = `${header}.${Buffer.from(JSON.stringify(claims)).toString('base64url')}`;
  return `${signed}.${createSign('sha256')
    .update(signed)
    .sign(readFileSync(`${dir}/pki/sa.key`), 'base64url')}`;
}
