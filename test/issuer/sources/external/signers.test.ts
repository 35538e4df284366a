import { expect, onTestFinished, test } from 'vitest';
import { ApiError } from '../../../../kube/cluster.ts';
import { CERTIFICATE_REQUESTS, SECRETS } from '../../../../kube/resources.ts';
import { fromBase64 } from '../../../../kube/secrets.ts';
import { verifyStrictly } from '../../../support/openssl.ts';
import { base64, DAY, makeCa, signCsr, signForAnotherKey } from '../../../support/pki.ts';
import { eventually } from '../../../support/rig.ts';
import { startAdmin, TRUST } from '../support.ts';

const root = makeCa('Root');
const sub = makeCa('Sub', { parent: root });
const stranger = makeCa('Stranger');
const good = (csr) => ({ certificate: signCsr(sub, csr) + sub.cert, ca: root.cert });

/** A certManager class, whose signer calls `answer` with each CSR and its number. */
async function startWith(answer, roots?) {
  const admin = await startAdmin({ settings: { certManager: true } });
  const { cluster } = admin;
  const csrs = [];
  const put = async (request) => {
    if (request.status) return;
    const csr = fromBase64(request.spec.request);
    const { certificate, ca } = await answer(csr, csrs.push(csr));
    setImmediate(() =>
      cluster.put(CERTIFICATE_REQUESTS, {
        ...request,
        status: { certificate: base64(certificate), ca: ca && base64(ca) },
      }),
    );
  };
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  cluster.watch(CERTIFICATE_REQUESTS, {}, { put, remove() {}, listed() {}, alive() {}, failed() {} }, stop.signal);
  if (roots) admin.putRoots(roots);
  admin.putClass('own', { source: { certManager: { issuerRef: { name: 'corp' } } }, ...(roots && TRUST) });
  await admin.condition('Ready');
  return { ...admin, csrs };
}

test('the first pod of a class whose root is learned starts with no Event, and the next asks once', async () => {
  const admin = await startWith((csr) => ({ ...good(csr), ca: stranger.cert + root.cert }));
  const pod = await admin.ownPod();
  expect(pod.read('ca.crt')).toBe(root.cert);
  expect(verifyStrictly(pod.read('tls.crt'), root.cert)).toContain('OK');
  expect(admin.events()).toEqual([]);
  const asked = admin.csrs.length;
  expect(asked).toBeLessThan(5);
  await admin.ownPod({ name: 'next' });
  expect(admin.csrs).toHaveLength(asked + 1);
  expect(admin.cluster.list(CERTIFICATE_REQUESTS)).toEqual([]);
});

test('an answer is dropped if the class has changed its source meanwhile', async () => {
  const admin = await startWith(async (csr, number) => {
    if (number > 1) return good(csr);
    admin.putClass('own', { source: { managedCA: {} }, ...TRUST });
    await eventually(() => expect(admin.cluster.list(SECRETS, { name: 'podtls-ca-own' })).toHaveLength(1));
    return good(csr);
  }, root.cert);
  expect((await admin.ownPod()).certificate().issuer).toContain('podtls own');
});

test("a signer's new root joins the old one, and a damaged store is written anew", async () => {
  let answer = good;
  const admin = await startWith((csr) => answer(csr));
  const old = await admin.ownPod();
  answer = (csr) => ({ certificate: signCsr(stranger, csr), ca: stranger.cert });
  await admin.ownPod({ name: 'new' });
  await eventually(() => expect(old.read('ca.crt')).toBe(root.cert + stranger.cert));

  const data = { 'ca.crt': base64(root.cert.replace(/\n.*/, '')) };
  admin.cluster.put(SECRETS, { metadata: { namespace: admin.namespace, name: 'podtls-roots-own' }, data });
  expect((await admin.ownPod({ name: 'later' })).read('ca.crt')).toBe(root.cert + stranger.cert);
  const [stored] = admin.cluster.list(SECRETS, { name: 'podtls-roots-own' });
  expect(fromBase64(stored.data['ca.crt'])).toBe(root.cert + stranger.cert);
});

test.each([
  ['reversed, with its root', (csr) => ({ certificate: root.cert + sub.cert + signCsr(sub, csr) }), root.cert],
  ['with the intermediate as its CA', (csr) => ({ certificate: signCsr(sub, csr), ca: sub.cert }), root.cert],
  ['with the intermediate in additionalTrust', (csr) => ({ certificate: signCsr(sub, csr) }), sub.cert + root.cert],
])('an answer %s gives leaf, then intermediate', async (_, answer, roots) => {
  const pod = await (await startWith(answer, roots)).ownPod();
  expect(pod.read('tls.crt')).toBe(pod.certificate().toString() + sub.cert);
  expect(pod.read('ca.crt')).toBe(roots);
});

const leafWith = (terms) => (csr) => signCsr(root, csr, terms);
const under = (terms) => (csr) => {
  const ca = makeCa('Narrow', { parent: root, ...terms });
  return signCsr(ca, csr) + ca.cert;
};

test.each([
  ['another key', (csr) => signForAnotherKey(root, csr), /another key/],
  ['a CA', leafWith({ extensions: { basicConstraints: 'CA:TRUE', keyUsage: 'keyCertSign' } }), /is a CA/],
  ['a usage less', leafWith({ extensions: { extendedKeyUsage: 'serverAuth' } }), /lacks the usage client/],
  ['a past end', leafWith({ from: -DAY, to: -5 }), /expired/],
  ['hardly any time left', leafWith({ to: 4 }), /expires within 5s|expired/],
  ['no intermediate', (csr) => signCsr(sub, csr), /CN=Sub.*neither next/],
  ['a forbidden name', under({ extensions: { nameConstraints: 'permitted;DNS:example.org' } }), /name constraints/],
  ['no PEM', () => 'see the logs', /no PEM certificate/],
])('an answer with %s is dropped, and asked for again with a new key', async (_, wrong, cause) => {
  const admin = await startWith((csr, number) => (number > 1 ? good(csr) : { certificate: wrong(csr) }), root.cert);
  const pod = await admin.ownPod();
  expect(await admin.event('SignerAnswerInvalid')).toMatch(cause);
  expect(new Set(admin.csrs).size).toBe(2);
  expect(pod.certificate().issuer).toContain('CN=Sub');
});

test("a refusal by cert-manager's webhook becomes a readable Event", async () => {
  const admin = await startWith(good);
  const bytes = `[]byte{${'0x2d, '.repeat(500)}}`;
  admin.cluster.intercept('create', (proceed, resource) =>
    resource === CERTIFICATE_REQUESTS
      ? Promise.reject(new ApiError(406, `spec.request: Invalid value: ${bytes}: usages do not match`))
      : proceed(),
  );
  await admin.ownPod({ wait: false });
  expect(await admin.event('SignerFailed')).toMatch(/Invalid value: …: usages do not match/);
});

test('an issuer that returns no root is told apart, and nothing is learned from it', async () => {
  const admin = await startWith((csr) => ({ certificate: signCsr(sub, csr), ca: sub.cert }));
  await admin.ownPod({ wait: false });
  expect(await admin.event('SignerAnswerInvalid')).toMatch(/returns no root CA.*spec.additionalTrust/);
  expect(admin.cluster.list(SECRETS, { name: 'podtls-roots-own' })).toEqual([]);
});

test("a leaf that outlives the signer's CA brings a warning", async () => {
  const admin = await startWith((csr) => ({ certificate: under({ to: 600 })(csr) }), root.cert);
  await admin.ownPod();
  expect(await admin.event('CAExpiring')).toMatch(/Issuer corp expires at/);
});

test.each([
  [{ certManager: { issuerRef: { name: 'corp' } } }, 'SourceDisabled', /signers.certManager/],
  [{ kubernetesCSR: { signerName: 'example.com/other' } }, 'SourceDisabled', /signers.kubernetesCSR/],
  [{ kubernetesCSR: { signerName: 'example.com/pods' } }, 'TrustMissing', /additionalTrust/],
  [{ kubernetesCSR: { signerName: 'kubernetes.io/kubelet-serving' } }, 'InvalidSpec', /are refused/],
])('the source %j is %s', async (source, reason, fix) => {
  const admin = await startAdmin({ settings: { csrSigners: ['example.com/pods', 'kubernetes.io/kubelet-serving'] } });
  admin.putClass('own', { source });
  expect((await admin.condition(reason)).message).toMatch(fix);
});

test('a request to a silent signer is deleted as soon as its pod hangs up', async () => {
  const admin = await startAdmin({ settings: { certManager: true } });
  admin.putClass('own', { source: { certManager: { issuerRef: { name: 'corp' } } } });
  const pod = await admin.ownPod({ wait: false });
  await eventually(() => expect(admin.cluster.list(CERTIFICATE_REQUESTS)).toHaveLength(1));
  await pod.stopSidecar();
  // The signer's own time limit is 30 s.
  await eventually(() => expect(admin.cluster.list(CERTIFICATE_REQUESTS)).toEqual([]), { timeout: 15_000 });
  expect(admin.events()).toEqual([]);
});
