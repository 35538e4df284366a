import { X509Certificate } from 'node:crypto';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parsePolicy } from '../../../issuer/policy/policy.ts';
import { attributesFor } from '../../../issuer/policy/subject.ts';
import { CERTIFICATE_REQUESTS, CONFIG_MAPS } from '../../../kube/resources.ts';
import { fromBase64 } from '../../../kube/secrets.ts';
import { opensslCsr } from '../../support/csr.ts';
import { openssl, verifyStrictly } from '../../support/openssl.ts';
import { base64, makeCa, signCsr } from '../../support/pki.ts';
import { eventually, POD_IPS } from '../../support/rig.ts';
import { IMPORTED, startAdmin, TRUST } from '../sources/support.ts';

const SUBJECT = {
  domainComponents: ['com', 'example'],
  organizations: ['Müller, Söhne + Co/KG'],
  organizationalUnits: ['db', 'team {namespace}'],
};
const FULL = 'DC=com|DC=example|O=Müller, Söhne + Co/KG|OU=db|OU=team shop|CN=shop/default';
const root = makeCa('Root');

/** As OpenSSL reads it. */
function subjectOf(pem, nameopt = 'utf8,sep_multiline') {
  const lines = openssl(['x509', '-in', 'pem', '-noout', '-subject', '-nameopt', nameopt], { pem }).trim().split('\n');
  return lines
    .slice(1)
    .map((line) => line.trim())
    .join('|');
}

/** Renews with a CSR whose subject is the common name and `options.moreSubject`. */
async function renewWithCsr(admin, options?) {
  const pod = await admin.createPod({ name: 'by-hand', annotations: { class: 'own' } });
  await pod.reportIPs(POD_IPS);
  const ask = { request: pod.config.credentials[0].request, podIPs: POD_IPS, renewal: true };
  const subject = await eventually(async () => (await admin.call('/v1/offer', pod, ask)).body.grant.subjects[0]);
  return (await admin.call('/v1/credential', pod, { ...ask, csrs: [{ csr: opensslCsr(subject, options) }] })).body;
}

describe('spec.subject', () => {
  const read = (subject) => parsePolicy('own', { namespaceSelector: {}, source: {}, subject }).subject;

  test.each([
    [{ organizations: ['{pod}'] }, /organizations.*no other placeholder than {namespace}/],
    [{ organizationalUnits: ['{Namespace}'] }, /no other placeholder/],
    [{ organizations: [' '] }, /1 to 64 characters/],
    [{ organizations: ['x'.repeat(65)] }, /1 to 64 characters/],
    [{ organizations: ['a\nb'] }, /one line/],
    [{ domainComponents: ['example.com'] }, /write example.com as \[com, example\]/],
    [{ domainComponents: ['müller'] }, /not one label/],
    [{ organizations: Array.from('abcdefghi') }, /organizations/],
    [{ countries: ['DE'] }, /countries/],
  ])('%j is refused', (subject, cause) => {
    expect(() => read(subject)).toThrow(cause);
  });

  test('a long namespace is shortened, and stays apart from its neighbour', () => {
    const [a, b] = ['a', 'b'].map((last) => attributesFor(read(SUBJECT), 'n'.repeat(62) + last).at(-1).value);
    expect(a).toMatch(/^team n{26}~[0-9a-f]{32}$/);
    expect(a).not.toBe(b);
  });
});

describe.each([
  ['managedCA', {}],
  ['importedCA', IMPORTED],
])('with %s', (_, source) => {
  async function start(spec) {
    const admin = await startAdmin();
    admin.putCa(root);
    admin.putClass('own', { ...source, ...spec });
    await admin.condition('Ready');
    return admin;
  }

  test('a running pod gets the subject that its class gains', async () => {
    const admin = await start({});
    const pod = await admin.ownPod();
    admin.putClass('own', { ...source, subject: SUBJECT });
    await eventually(() => expect(subjectOf(pod.read('tls.crt'))).toBe(FULL));
    expect(verifyStrictly(pod.read('tls.crt'), pod.read('ca.crt'))).toContain('OK');
    expect(subjectOf(pod.read('tls.crt'), 'sep_multiline,show_type')).toContain('DC=IA5STRING:com');
  });

  test.each(['', '/O=admins'])('a CSR with "%s" in place of O=db is refused', async (moreSubject) => {
    const admin = await start({ subject: { organizations: ['db'] } });
    expect(await renewWithCsr(admin, { moreSubject })).toMatchObject({
      code: 'CsrMismatch',
      message: expect.stringContaining('O=db, CN=shop/default'),
    });
  });
});

test('outside machines get it', async () => {
  const admin = await startAdmin();
  const allow = { names: ['hosts'], dnsPatterns: ['*.example.com'] };
  admin.putClass('own', { allow, subject: { organizations: ['{namespace}'] } });
  admin.cluster.put(CONFIG_MAPS, { metadata: { namespace: 'shop', name: 'fleet' }, data: { a: 'dns=a.example.com' } });
  const pod = await admin.ownPod({ annotations: { hosts: 'fleet' } });
  expect(subjectOf(pod.read('a/tls.crt'))).toBe('O=shop|CN=a.example.com');
});

test("a CA's constraint on subjects is met by it, or named", async () => {
  const narrow = makeCa('Narrow', { extensions: { nameConstraints: 'critical,permitted;dirName:elsewhere' } });
  const admin = await startAdmin();
  admin.putCa(narrow);
  admin.putClass('own', { ...IMPORTED, subject: { organizations: ['Here'] } });
  const starting = admin.ownPod();
  expect(await admin.event('NameNotAllowed')).toMatch(/forbid the subject O=Here, CN=shop\/default.*spec.subject/);
  admin.putClass('own', { ...IMPORTED, subject: { organizations: ['ELSEWHERE'], organizationalUnits: ['db'] } });
  expect(verifyStrictly((await starting).read('tls.crt'), narrow.cert)).toContain('OK');
});

describe('with an external signer', () => {
  const CLASS = { source: { certManager: { issuerRef: { name: 'corp' } } }, ...TRUST };
  const withSubject = (subject) => (csr) =>
    openssl(
      [
        'x509',
        '-req',
        '-in',
        'csr',
        '-CA',
        'cert',
        '-CAkey',
        'key',
        '-copy_extensions',
        'copy',
        '-days',
        '1',
        '-subj',
        subject,
      ],
      { ...root, csr },
    );

  async function start(sign, subject?) {
    const admin = await startAdmin({ settings: { certManager: true } });
    const put = (request) => {
      if (request.status) return;
      const status = { certificate: base64(sign(fromBase64(request.spec.request))) };
      setImmediate(() => admin.cluster.put(CERTIFICATE_REQUESTS, { ...request, status }));
    };
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    admin.cluster.watch(
      CERTIFICATE_REQUESTS,
      {},
      { put, remove() {}, listed() {}, alive() {}, failed() {} },
      stop.signal,
    );
    admin.putRoots(root.cert);
    admin.putClass('own', { ...CLASS, subject });
    await admin.condition('Ready');
    return admin;
  }

  test('the CSR carries it', async () => {
    const admin = await start((csr) => signCsr(root, csr), SUBJECT);
    expect(subjectOf((await admin.ownPod()).read('tls.crt'))).toBe(FULL);
    expect(admin.events()).toEqual([]);
  });

  test('the signer may reorder it, and add attributes of other types', async () => {
    const admin = await start(withSubject('/C=DE/OU=b+OU=a/CN=shop\\/default'), { organizationalUnits: ['b', 'a'] });
    expect((await admin.ownPod()).certificate().subject).toContain('C=DE');
    expect(admin.events()).toEqual([]);
  });

  test.each(['', '/O=other', '/O=db/O=admins'])(
    'an answer with "%s" for O=db starts no pod, and stops none',
    async (given) => {
      const admin = await start(withSubject(`${given}/CN=shop\\/default`));
      const running = await admin.ownPod();
      const first = running.certificate().serialNumber;
      admin.putClass('own', { ...CLASS, subject: { organizations: ['db'] } });
      expect(await admin.event('SubjectDiffers')).toMatch(/asks for "O=db": let Issuer corp keep the CSR's subject/);
      await eventually(() => expect(new X509Certificate(running.read('tls.crt')).serialNumber).not.toBe(first));

      await admin.ownPod({ name: 'new', wait: false });
      expect(await admin.event('SignerAnswerInvalid', 'new')).toContain('asks for "O=db"');
    },
  );
});
