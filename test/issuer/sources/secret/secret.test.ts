import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { trimPod } from '../../../../issuer/cache/objects.ts';
import { secretSelector } from '../../../../issuer/names/secret-labels.ts';
import { chooseSecret } from '../../../../issuer/sources/secret/choose.ts';
import { checkSize } from '../../../../issuer/sources/secret/size.ts';
import { SECRETS } from '../../../../kube/resources.ts';
import { verifyStrictly } from '../../../support/openssl.ts';
import { outsideCa, prefixed } from '../../../support/outside-ca.ts';
import { requestFor } from '../../../support/request.ts';
import { eventually, NAMESPACE, startRig, testClock } from '../../../support/rig.ts';
import { dataOf, exported, JKS, pkcs12 } from '../../ca/imported/exports.ts';

describe('the choice by labels', () => {
  function choose(names, labelSets, { shared = false, ...options } = {}) {
    const secrets = labelSets.map((labels, index) => ({
      metadata: { name: `s${index}`, labels: prefixed({ class: 'bought', ...labels }) },
    }));
    const selector = secretSelector(requestFor(names, options), shared);
    return chooseSecret(secrets, shared ? 'vault' : 'shop', selector).metadata.name;
  }

  test.each([
    ['pod', { pod: 'web-0' }, [{}, { pod: 'web-1' }, { pod: 'web-0', class: 'other' }]],
    ['pod, services', { pod: 'web-0' }, [{ service: 'web' }, { pod: 'web-0', service: 'db' }]],
    ['services', { service: 'web' }, [{}, { service: 'db' }, { service: 'web', pod: 'web-1' }]],
    ['service={pod}-ext', { service: 'web-0-ext' }, [{ service: 'web' }]],
    ['node', { node: 'node-1' }, [{ node: 'node-2' }, { node: 'node-1', namespace: 'bank' }]],
    ['node, service=web', { node: 'node-1', service: 'web' }, [{ node: 'node-1' }, { service: 'web' }]],
    ['listener-volume=public', { listener: 'public' }, [{ listener: 'local' }]],
    ['listener-volume=local', { listener: 'local', node: 'node-1' }, [{ listener: 'local' }]],
  ])('%s takes %j', (names, right, wrong) => {
    expect(choose(names, [right, ...wrong])).toBe('s0');
    expect(() => choose(names, wrong)).toThrow('no Secret in namespace shop has the labels podtls.io/class=bought, ');
  });

  const named = { metadata: { annotations: { 'listeners.stackable.tech/listener-name': 'front' } } };
  const mounted = { 'listener.stackable.tech/mnt.01': 'front', 'listener.stackable.tech/mnt.02': 'web-0-local' };
  test.each([
    ['an ephemeral volume', { ephemeral: { volumeClaimTemplate: {} } }, {}, 'web-0-public'],
    ['an ephemeral volume that names one', { ephemeral: { volumeClaimTemplate: named } }, {}, 'front'],
    ["a StatefulSet's claim", { persistentVolumeClaim: { claimName: 'public-web-0' } }, {}, 'public-web-0'],
    ['a claim that names one', { persistentVolumeClaim: { claimName: 'public-web-0' } }, mounted, 'front'],
  ])("the Listener of %s goes by its own name, or by the volume's", (_what, source, labels, listener) => {
    const volumes = [
      { name: 'public', ...source },
      { name: 'local', ephemeral: {} },
    ];
    const pod = trimPod({ metadata: { namespace: 'shop', name: 'web-0', labels }, spec: { volumes } });
    const others = [{ listener: 'web-0-local' }, { listener: 'web-1-public' }];
    expect(choose('listener-volume=public', [...others, { listener }], { pod })).toBe('s2');
    expect(choose('listener-volume=public', [...others, { listener: 'public' }], { pod })).toBe('s2');
  });

  test("a shared namespace's Secret must name the pod's namespace", () => {
    const others = [{ service: 'web' }, { service: 'web', namespace: 'bank' }];
    expect(choose('services', [...others, { service: 'web', namespace: 'shop' }], { shared: true })).toBe('s2');
    expect(() => choose('services', others, { shared: true })).toThrow('podtls.io/namespace=shop');
  });

  test('what cannot be chosen is refused with the cause', () => {
    expect(() => choose('services', [{ service: 'web' }, { service: 'web' }])).toThrow('(s0, s1)');
    expect(() => choose('dns=a.example.com', [{}])).toThrow('no label stands for dns=a.example.com');
    expect(() => choose('node', [{ node: 'node-1' }], { allow: { names: ['pod'] } })).toThrow('add "node"');
    expect(() => choose('pod', [], { pod: { name: 'p'.repeat(64) } })).toThrow('over 63 characters');
  });
});

describe('a pod of a secret class', () => {
  const ca = outsideCa();
  const annotations = { class: 'bought', names: 'service=web' };

  async function secretRig(secret = {}, clock = testClock()) {
    const rig = await startRig({ clock, settings: { secretNamespaces: [NAMESPACE] } });
    rig.putClass('bought', { source: { secret } });
    const metadata = { namespace: NAMESPACE, name: 'tls', labels: prefixed({ class: 'bought', service: 'web' }) };
    const said = (cause) =>
      eventually(() =>
        expect(
          rig
            .events()
            .map(({ message }) => message)
            .join(),
        ).toContain(cause),
      );
    return { ...rig, said, putSecret: (data) => rig.cluster.put(SECRETS, { metadata, data }) };
  }

  test('keeps its files through a bad update, takes the next good one, and no key reaches the log', async () => {
    const rig = await secretRig();
    rig.putSecret(ca.secretData('a.example.com'));
    const pod = await rig.startPod({ annotations });
    const key = pod.read('tls.key');
    expect(key).toMatch(/^-----BEGIN PRIVATE KEY-----/);

    const bad = [
      [{ 'tls.key': key }, 'tls.key does not match'],
      [{ 'tls.crt': 'not PEM' }, 'holds no PEM certificate'],
      [{ 'ca.crt': outsideCa('Another CA').cert }, 'nor in the trust bundle'],
    ];
    for (const [changes, cause] of bad) {
      rig.putSecret(ca.secretData('b.example.com', changes));
      await rig.said(cause);
      expect(pod.read('tls.key')).toBe(key);
    }
    rig.putSecret(ca.secretData('c.example.com'));
    await eventually(() => expect(pod.certificate().subject).toBe('CN=c.example.com'));
    expect(verifyStrictly(pod.read('tls.crt'), pod.read('ca.crt'))).toContain('OK');
    expect(JSON.stringify([rig.log(), rig.events()])).not.toContain(key.split('\n')[2]);
  });

  test('is told the true cause of a misplaced file, and starts once the advice is followed', async () => {
    const rig = await secretRig();
    const data = ca.secretData('a.example.com');
    const [cert, key] = [atob(data['tls.crt']), atob(data['tls.key'])];
    const pfx = pkcs12({ cert, key }, ca.cert, 'secret');
    const mistakes = [
      [{ 'tls.crt': JKS, 'tls.key': JKS }, 'tls.crt is a Java keystore'],
      [{ 'keystore.jks': JKS, password: 'secret' }, 'keystore.jks is a Java keystore'],
      [{ 'tls.crt': cert, 'tls.key': key, 'ca.crt': JKS }, 'ca.crt is a Java keystore'],
      [{ 'tls.crt': pfx, 'tls.key': '' }, 'tls.crt is a PKCS#12 file: convert it to PEM'],
      [{ 'tls.p12': pfx }, 'tls.p12 is a PKCS#12 file: convert it to PEM'],
      [{ 'tls.crt': key, 'tls.key': cert }, 'swap the two'],
      [{ 'tls.crt': key + cert, 'tls.key': '' }, 'tls.crt holds both the key and the chain'],
      [{ 'tls.key': key + cert }, 'tls.key holds both the key and the chain'],
      [{ 'web.crt': cert, 'web.key': key, 'truststore.jks': JKS }, 'the private key is under web.key'],
      [{ 'tls.crt': ca.cert, 'tls.key': key, 'keystore.jks': JKS }, 'tls.key does not match'],
    ];
    const pod = await rig.startPod({ annotations, wait: false });
    for (const [files, cause] of mistakes) {
      rig.putSecret(dataOf(files));
      await rig.said(cause);
    }

    const converted = exported(['pkcs12', '-nodes', '-in', 'pfx', '-passin', 'pass:secret'], { pfx });
    rig.putSecret(dataOf({ 'tls.crt': converted, 'tls.key': converted }));
    await eventually(() => expect(pod.read('tls.crt')).toBe(cert));
  });

  test('has its delivery recorded in the audit log', async () => {
    const rig = await secretRig();
    rig.putSecret(ca.secretData('a.example.com'));
    const pod = await rig.startPod({ annotations });
    expect(rig.log().filter(({ audit }) => audit)).toMatchObject([
      { namespace: NAMESPACE, pod: 'web', class: 'bought', serial: pod.certificate().serialNumber },
    ]);
  });

  test('gets no ca.crt from a Secret without one', async () => {
    const rig = await secretRig();
    rig.putSecret(ca.secretData('a.example.com', { 'ca.crt': '' }));
    const pod = await rig.startPod({ annotations });
    expect(pod.certificate().subject).toBe('CN=a.example.com');
    expect(existsSync(join(pod.directory(), 'ca.crt'))).toBe(false);
  });

  test('is not given an expired certificate', async () => {
    const clock = testClock();
    const rig = await secretRig({}, clock);
    rig.putSecret(ca.secretData('a.example.com'));
    await rig.startPod({ annotations });
    clock.offset = 2 * 86_400_000;
    rig.putSecret(ca.secretData('a.example.com'));
    await rig.said('"CN=a.example.com" expired at');
  });

  test.each([
    [{ namespace: 'podtls' }, {}, 'is never searched'],
    [{ namespace: 'vault' }, {}, 'secretSource.namespaces'],
    [{}, { lifetime: '1h' }, 'no use for the option lifetime'],
  ])('is refused with the source %j and the options %j', async (secret, options, cause) => {
    const rig = await secretRig(secret);
    await rig.startPod({ annotations: { ...annotations, ...options }, wait: false });
    await rig.said(cause);
  });
});

test('a Secret with certificates enough to keep the issuer busy is refused before any is verified', () => {
  const ca = outsideCa();
  expect(() => checkSize(ca.secretData('web', { 'ca.crt': ca.cert.repeat(8) }))).not.toThrow();
  expect(() => checkSize(ca.secretData('web', { 'ca.crt': ca.cert.repeat(9) }))).toThrow('with one subject');
  expect(() => checkSize(ca.secretData('web', { 'ca.crt': ca.cert.repeat(300) }))).toThrow('more than 300');
  const leaf = atob(ca.secretData('web')['tls.crt']);
  expect(() => checkSize(ca.secretData('web', { 'ca.crt': leaf.repeat(64) }))).toThrow('that are no roots');
});
