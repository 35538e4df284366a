import { X509Certificate } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { hostSubjects } from '../../../issuer/names/hosts.ts';
import { parsePolicy } from '../../../issuer/policy/policy.ts';
import { CLASSES, CONFIG_MAPS } from '../../../kube/resources.ts';
import { verifyStrictly } from '../../support/openssl.ts';
import { eventually, NAMESPACE, startRig, testClock } from '../../support/rig.ts';

const ALLOW = { names: ['hosts'], dnsPatterns: ['**.example.com'], ipRanges: ['192.0.2.0/24', '2001:db8::/32'] };

function read(data, allow = ALLOW) {
  const policy = parsePolicy('fleet', { namespaceSelector: {}, allow, source: {} });
  const context = {
    policy,
    pod: { namespace: 'shop' },
    facts: { hosts: () => data },
    domains: { cluster: 'cluster.local' },
  };
  return hostSubjects('fleet', context);
}

describe('a list of hosts', () => {
  test.each([
    'dns=b.example.com, dns=a.example.com, ip=2001:db8::1',
    'dns=b.example.com,dns=a.example.com,ip=2001:db8::1,',
    '\uFEFFdns=b.example.com\r\n\r\n\tdns=a.example.com\r\nip=2001:db8::1\r\n',
    ' DNS = B.Example.COM. ,\u00a0dns=a.example.com, IP=[2001:DB8:0::01], dns=b.example.com',
    'dns=b.example.com dns=a.example.com;\tip=2001:db8::1',
    '# rack 4\ndns=b.example.com # main\ndns=a.example.com\n#dns=old.example.com\nip=2001:db8::1',
    '; rack 4\r\ndns=b.example.com ; dns=a.example.com;\r\n  ;dns=old.example.com\r\nip=2001:db8::1',
    'ip=2001:db8::1, dns=b.example.com, dns=a.example.com',
  ])('reads %j', (text) => {
    const names = { dnsNames: ['b.example.com', 'a.example.com'], ips: ['2001:db8::1'], uris: [] };
    expect(read({ b: text })).toEqual([{ host: 'b', commonName: 'b.example.com', ...names }]);
  });

  test.each([
    ['', 'expected a list such as'],
    ['a.example.com', '"a.example.com" is not dns=NAME or ip=ADDRESS'],
    ['DNS:a.example.com', 'is not dns=NAME or ip=ADDRESS'],
    ['dns=a b.example.com', '"b.example.com" is not dns=NAME'],
    ['dns=a.example.com ;dns=old.example.com', 'could be a comment or an entry'],
    ['pod', 'is not dns=NAME or ip=ADDRESS'],
    ['service=web', 'is not dns=NAME or ip=ADDRESS'],
    ['dns={pod}.example.com', 'is not dns=NAME or ip=ADDRESS'],
    ['dns=*.example.com', 'wildcard'],
    ['dns=192.0.2.1', 'write ip=192.0.2.1'],
    ['ip=192.0.2.0/24', 'not one IPv4 or IPv6 address'],
    ['dns=a.example.org', 'dnsPatterns'],
    ['dns=a.example.com, ip=198.51.100.1', 'ipRanges'],
    ['dns=web.bank.svc', 'inside the cluster'],
    [Array.from({ length: 65 }, (_, index) => `ip=192.0.2.${index}`).join(), 'at most 64'],
  ])('refuses %j, naming the host', (text, cause) => {
    const reading = () => read({ good: 'dns=good.example.com', bad: text });
    expect(reading).toThrow('host bad in the ConfigMap shop/fleet: ');
    expect(reading).toThrow(cause);
  });

  test.each(['.hidden', '-rf', 'ca.crt'])('refuses the key %s', (host) => {
    expect(() => read({ [host]: 'dns=a.example.com' })).toThrow('the key becomes a folder');
  });

  test('holds 5,000 hosts and no more', () => {
    const fleet = (length) => Object.fromEntries(Array.from({ length }, (_, n) => [`h${n}`, `dns=h${n}.example.com`]));
    expect(read(fleet(5000))).toHaveLength(5000);
    expect(() => read(fleet(5001))).toThrow('lists 5001 hosts, and the limit is 5000');
  });

  test('needs the permission, and is checked again when the class changes', () => {
    const data = { a: 'dns=a.example.com' };
    expect(read(data)).toHaveLength(1);
    expect(() => read(data, { ...ALLOW, dnsPatterns: [] })).toThrow('dnsPatterns');
    expect(() => read(data, { ...ALLOW, names: ['dns', 'ip'] })).toThrow('add "hosts"');
  });
});

describe('a pod with hosts', () => {
  const annotations = { class: 'fleet', hosts: 'fleet' };
  const TWO = { a: 'dns=a.example.com, ip=192.0.2.1', b: 'dns=b.example.com' };

  async function fleetRig(options?) {
    const rig = await startRig(options);
    rig.putClass('fleet', { allow: ALLOW });
    const putList = (data, binaryData?) =>
      rig.cluster.put(CONFIG_MAPS, { metadata: { namespace: NAMESPACE, name: 'fleet' }, data, binaryData });
    return { ...rig, putList };
  }

  test('follows the list exactly, and reissues only what changed', async () => {
    const rig = await fleetRig();
    rig.putList({ ...TWO, gone: 'ip=192.0.2.9' });
    const pod = await rig.startPod({ annotations });
    const [a, b] = [pod.read('a/tls.key'), pod.read('b/tls.key')];

    rig.putList({ ...TWO, a: 'dns=a.example.com', c: 'dns=c.example.com' });
    await eventually(() => pod.read('c/tls.crt'));
    expect(readdirSync(pod.directory()).filter((name) => !name.startsWith('..'))).toEqual(['a', 'b', 'c', 'ca.crt']);
    expect(new X509Certificate(pod.read('a/tls.crt')).subjectAltName).toBe('DNS:a.example.com');
    expect(pod.read('a/tls.key')).not.toBe(a);
    expect(pod.read('b/tls.key')).toBe(b);
    expect(verifyStrictly(pod.read('c/tls.crt'), pod.read('ca.crt'))).toContain('OK');
    expect(
      rig
        .log()
        .filter(({ audit }) => audit)
        .map(({ host }) => host),
    ).toEqual(['a', 'b', 'gone', 'a', 'c']);
  });

  test('renews every host in one swap', async () => {
    const clock = testClock();
    const rig = await fleetRig({ clock });
    rig.putList(TWO);
    const pod = await rig.startPod({ annotations, sidecar: { clock } });
    const [a, b] = [pod.read('a/tls.key'), pod.read('b/tls.key')];
    clock.offset = 17 * 3_600_000;
    await eventually(() => expect(pod.read('a/tls.key')).not.toBe(a));
    expect(pod.read('b/tls.key')).not.toBe(b);
  });

  test('does not lose a host that kubectl stored as binary data', async () => {
    const rig = await fleetRig();
    rig.putList(TWO, { windows: Buffer.from('\uFEFFdns=w.example.com', 'utf16le').toString('base64') });
    await rig.startPod({ annotations, wait: false });
    await eventually(() => expect(rig.events().at(-1).message).toMatch(/^host windows .* save it as UTF-8/));
  });

  test('is refused while the Helm value is off', async () => {
    const rig = await fleetRig({ settings: { hosts: false } });
    await rig.startPod({ annotations, wait: false });
    await eventually(() => expect(rig.events().at(-1).message).toContain('hosts.enabled'));
    const failing = (name) =>
      rig.cluster
        .list(CLASSES)
        .find(({ metadata }) => metadata.name === name)
        .status.conditions.filter(({ status }) => status !== 'True');
    await eventually(() =>
      expect(failing('fleet')).toMatchObject([
        { reason: 'HostsDisabled', message: expect.stringContaining('hosts.enabled') },
      ]),
    );
    expect(failing('default')).toEqual([]);
  });
});

test('one namespace cannot use up the lists that an issuer follows', async () => {
  const rig = await startRig();
  rig.putClass('fleet', { allow: ALLOW });
  rig.putNamespace('other');
  const [greedy, other] = [await rig.createPod(), await rig.createPod({ namespace: 'other' })];
  const ask = async (pod, hosts) => {
    const request = { credential: 'default', class: 'fleet', names: [], hosts };
    return (await rig.call('/v1/offer', pod, { request, podIPs: [] })).body;
  };
  await eventually(async () => expect((await ask(greedy, 'list-0')).code).toBe('WaitingForHosts'));
  for (let index = 1; index < 25; index++) await ask(greedy, `list-${index}`);
  expect(await ask(greedy, 'one-more')).toMatchObject({ code: 'Overloaded', message: expect.stringContaining('25') });
  expect((await ask(other, 'list-0')).code).toBe('WaitingForHosts');
});

test('a list with a mistake is read once, however often it is asked for', () => {
  const policy = parsePolicy('fleet', { namespaceSelector: {}, allow: ALLOW, source: {} });
  let reads = 0;
  const data = {
    get typo() {
      reads++;
      return 'dsn=a.example.com';
    },
  };
  const context = { policy, pod: { namespace: 'shop' }, facts: { hosts: () => data }, domains: {} };
  for (let calls = 0; calls < 3; calls++) expect(() => hostSubjects('fleet', context)).toThrow(/host typo in/);
  expect(reads).toBe(1);
});
