/** The source around a stand-in for the token. e2e/sources/pkcs11.test.ts has the real module. */
import { mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { SECRETS } from '../../../../kube/resources.ts';
import { verifyStrictly } from '../../../support/openssl.ts';
import { base64, makeCa, makeKey } from '../../../support/pki.ts';
import { eventually, testClock } from '../../../support/rig.ts';
import { startAdmin } from '../support.ts';

const PIN = 'pin-of-the-test';
const SOURCE = { tokenLabel: 'hsm', keyLabel: 'ca', certificateSecret: 'hsm-ca', pinSecret: 'hsm-pin' };
const root = makeCa('Root');
const key = makeKey('rsa2048');
const sub = makeCa('Sub', { parent: root, key });
const other = makeCa('Other', { key: makeKey('rsa2048') });

function makeToken() {
  const folder = mkdtempSync(join(tmpdir(), 'podtls-token-'));
  onTestFinished(() => rmSync(folder, { recursive: true, maxRetries: 3 }));
  const file = join(folder, 'module');
  const set = (changes = {}) => {
    writeFileSync(
      `${file}.new`,
      JSON.stringify({ label: 'hsm', pin: PIN, keys: { ca: key, next: other.key }, ...changes }),
    );
    renameSync(`${file}.new`, file);
  };
  set();
  writeFileSync(`${file}.calls`, '');
  return {
    set,
    settings: { pkcs11Module: file, pkcs11Program: resolve('test/issuer/sources/pkcs11/stand-in-token.cjs') },
    count: (call) => readFileSync(`${file}.calls`, 'utf8').split(`${call}\n`).length - 1,
  };
}

async function start({ ca = sub, pin = PIN, settings = {}, state = {}, ...options } = {}) {
  const token = makeToken();
  token.set(state);
  const admin = await startAdmin({ settings: { ...token.settings, ...settings }, ...options });
  const put = (name, data) => admin.cluster.put(SECRETS, { metadata: { namespace: admin.namespace, name }, data });
  const putPin = (text) => put('hsm-pin', { pin: base64(text) });
  const putCertificate = ({ cert }) => put('hsm-ca', { 'tls.crt': base64(cert), 'ca.crt': base64(root.cert) });
  const putSource = (changes = {}, name = 'own') =>
    admin.putClass(name, { source: { pkcs11: { ...SOURCE, ...changes } } });
  putPin(pin);
  putCertificate(ca);
  putSource();
  return { ...admin, token, putPin, putCertificate, putSource };
}

const verdictOn = (pod, ca = root) => verifyStrictly(pod.read('tls.crt'), ca.cert);

test('a lost session is opened again, and no pod notices', async () => {
  const { token, ownPod, events, log } = await start();
  const first = await ownPod({ name: 'first' });
  expect([verdictOn(first), first.read('ca.crt')]).toEqual([expect.stringContaining('OK'), root.cert]);
  token.set({ session: 2 });
  expect(verdictOn(await ownPod())).toContain('OK');
  expect([events(), token.count('login')]).toEqual([[], 2]);
  expect(JSON.stringify(log())).not.toContain(PIN);
});

test.each([
  ['goes away', { label: 'other', session: 2 }, 'no token has that label'],
  ['crashes its module', { crashes: true }, 'process ended with SIGKILL'],
  ['hangs', { delayMs: 60_000 }, 'no answer within 10s'],
])('a token that %s is named, holds up no other class, and is used again', async (_, fault, cause) => {
  const { clock, token, ownPod, startPod, condition, event, events } = await start();
  await condition('Ready');
  token.set(fault);
  const waiting = ownPod({ wait: false });
  await startPod({ name: 'managed' });
  await ownPod({ name: 'trusting', annotations: { 'trust-only': 'true' } });
  if (fault.delayMs) expect(events()).toEqual([]);
  // Only a token that hangs must run into the timeout, so time passes quickly for no other.
  if (fault.delayMs) await clock.advanceUntil(() => expect(events()).not.toEqual([]));
  expect(await event('SignerFailed')).toContain(cause);
  expect((await condition('SourceUnavailable')).message).toContain(cause);
  token.set();
  // Past the pause between tries.
  clock.advance(3000);
  await condition('Ready');
  await eventually(async () => expect(verdictOn(await waiting)).toContain('OK'));
});

test('a wrong PIN gets one try among replicas, classes and restarts, until its Secret changes', async () => {
  const clock = testClock();
  const first = await start({ pin: 'wrong', clock });
  const { token, cluster } = first;
  const replica = () => startAdmin({ cluster, clock, settings: token.settings });
  first.putSource({}, 'twin');
  await Promise.all([replica(), replica()]);
  expect((await first.condition('PINRejected')).message).toMatch(/podtls\/hsm-pin \(CKR_PIN_INCORRECT\)/);
  // Past the pause between tries, and past the lease.
  clock.offset += 30_000;
  const late = await replica();
  const pod = await late.ownPod({ wait: false });
  expect(await late.event('ClassNotReady')).toContain('not tried again');
  expect(token.count('login')).toBe(1);

  first.putPin(`${PIN}\n`);
  await eventually(() => expect(verdictOn(pod)).toContain('OK'));
});

test('a PIN that has never worked rests ever longer after any error, on every replica', async () => {
  const clock = testClock();
  const { token, cluster, condition } = await start({
    pin: 'wrong',
    clock,
    state: { wrongPinError: 'CKR_FUNCTION_FAILED' },
  });
  const first = (await condition('PINRejected')).message;
  expect(first).toMatch(/CKR_FUNCTION_FAILED.*never worked/);
  // Past the pause between tries, and past the lease.
  clock.advance(30_000);
  const late = await startAdmin({ cluster, clock, settings: token.settings });
  await late.ownPod({ wait: false });
  expect(await late.event('ClassNotReady')).toContain('not tried again');
  expect(token.count('try')).toBe(1);

  clock.advance(15 * 60_000);
  await clock.advanceUntil(async () => expect((await condition('PINRejected')).message).not.toBe(first));
  const restsUntil = Date.parse((await condition('PINRejected')).message.split(' ').at(-1));
  expect([token.count('try'), Math.round((restsUntil - clock.now()) / 600_000)]).toEqual([2, 6]);
});

test("a token's final try goes only to a PIN whose last login worked", async () => {
  const { token, clock, condition, ownPod } = await start({ state: { isOnFinalTry: true } });
  expect((await condition('PINRejected')).message).toContain('would lock it');
  expect(token.count('try')).toBe(0);
  token.set();
  clock.advance(60_000);
  await condition('Ready');

  token.set({ session: 2, isOnFinalTry: true });
  expect(verdictOn(await ownPod())).toContain('OK');

  // The PIN has changed in the token, whose error does not say so.
  const changed = { session: 3, pin: 'another', wrongPinError: 'CKR_FUNCTION_FAILED' };
  token.set(changed);
  await ownPod({ name: 'later', wait: false });
  await condition('SourceUnavailable');
  token.set({ ...changed, isOnFinalTry: true });
  clock.advance(3000);
  expect((await condition('PINRejected')).message).toContain('would lock it');
});

test('a certificate that does not match the key is never trusted, and the last good CA signs until one does', async () => {
  const { ownPod, condition, putCertificate, putSource } = await start();
  await condition('Ready');
  putCertificate(other);
  expect((await condition('CAInvalid')).message).toMatch(/"ca" does not match.*last good CA still signs/);
  const pod = await ownPod();
  expect([verdictOn(pod), pod.read('ca.crt')]).toEqual([expect.stringContaining('OK'), root.cert]);

  putSource({ keyLabel: 'next' });
  await condition('Ready');
  expect(verdictOn(await ownPod({ name: 'later' }), other)).toContain('OK');
});

test.each([
  ['is no CA', { extensions: { basicConstraints: 'CA:FALSE' } }, 'is not a CA'],
  ['has expired', { from: -200, to: -100 }, 'expired'],
  ['leads to no root', { parent: makeCa('Lost') }, 'put the root into its ca.crt'],
  ['is for Ed25519', { key: makeKey('ed25519') }, 'use RSA or ECDSA'],
])('a certificate that %s is refused before the token is opened', async (_, terms, cause) => {
  const { condition, token } = await start({ ca: makeCa('Bad', { parent: root, key, ...terms }) });
  expect((await condition('CAInvalid')).message).toContain(cause);
  expect(token.count('open')).toBe(0);
});

test("the CA's name constraints and expiry limit its leaves", async () => {
  const extensions = { nameConstraints: 'critical,excluded;DNS:secret.shop.svc' };
  const { ownPod, putService, event } = await start({
    ca: makeCa('Brief', { parent: root, key, to: 3600, extensions }),
  });
  expect(Date.parse((await ownPod()).certificate().validTo)).toBeLessThan(Date.now() + 3600_000);
  expect(await event('CAExpiring')).toContain('cut short');
  putService('secret', { selector: { app: 'spy' } });
  await ownPod({ name: 'spy', wait: false });
  expect(await event('NameNotAllowed', 'spy')).toContain('forbid the name DNS:secret.shop.svc');
});

test("one namespace's queue at a slow token does not hold up another's pod", async () => {
  const { token, ownPod, condition, putNamespace, log } = await start();
  putNamespace('bank');
  await condition('Ready');
  const crowd = Array.from({ length: 20 }, (_, n) => `busy-${n}`);
  token.set({ delayMs: 700 });
  await Promise.all(crowd.map((name) => ownPod({ name, wait: false })));
  await eventually(() => expect(token.count('sign')).toBeGreaterThan(2));
  await ownPod({ namespace: 'bank' });
  expect(log().filter(({ msg }) => msg === 'certificate issued').length).toBeLessThan(crowd.length);
  token.set();
});

test.each([
  [{ pkcs11Module: '' }, 'set the Helm value pkcs11.module'],
  [{ pkcs11Program: resolve('dist/pkcs11.cjs') }, 'point the Helm value issuer.image at the PKCS#11 variant'],
])('without a module or the addon, the class says what to set', async (settings, fix) => {
  const { condition } = await start({ settings });
  expect((await condition('SourceDisabled')).message).toContain(fix);
});

test('a class that names another key no longer signs with the one before', async () => {
  const { ownPod, condition, putSource, event } = await start();
  await condition('Ready');
  putSource({ keyLabel: 'typo' });
  await condition('SourceUnavailable');
  await ownPod({ wait: false });
  expect(await event('ClassNotReady')).toContain('no private key has the label');
});
