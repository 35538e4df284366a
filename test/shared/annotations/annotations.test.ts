import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CREDENTIAL_OPTIONS, POD_OPTIONS } from '../../../shared/annotations/options.ts';
import { parseAnnotations } from '../../../shared/annotations/parse.ts';
import { formatDuration, parseDuration } from '../../../shared/values/duration.ts';
import { InvalidValue } from '../../../shared/values/errors.ts';
import { podWith } from '../../support/injection.ts';

const parse = (annotations) => parseAnnotations(podWith({}, annotations).metadata.annotations);

test('the defaults are those of the manual', () => {
  expect(parse({}).credentials).toMatchObject([
    { name: 'default', mountPath: '/var/run/podtls', request: { class: 'default', names: ['pod', 'services'] } },
  ]);
});

test('a further credential inherits nothing', () => {
  const { credentials } = parse({ class: 'a', lifetime: '1h', 'peer.podtls.io/names': 'spiffe' });
  expect(credentials[1].request).toEqual({ credential: 'peer', class: 'default', names: ['spiffe'] });
});

test.each([
  ['inject', 'true', ' TRUE\n'],
  ['class', 'kafka', ' Kafka '],
  [
    'names',
    'pod,service=web,dns=a.example.com,ip=fd00::1',
    'Pod,\r\n  service = Web\n DNS=A.Example.com. , ip=[FD00:0::1], pod,\n',
  ],
  ['lifetime', '90m', '1H 30m'],
  ['lifetime', '36h', '1.5d'],
  ['usages', 'server,client', 'Server, CLIENT,'],
  ['key-type', 'rsa-2048', 'RSA-2048,'],
  ['format', 'pem,pkcs12', 'PEM\nPKCS12\n'],
  ['mount-path', '/etc/tls', '/etc//tls/ '],
  ['file-names', 'tls.crt=A.crt,tls.key=A.key', 'tls.crt = A.crt,\ntls.key = A.key,'],
  ['key-mode', '0640', '640'],
  ['reload', 'signal:HUP:nginx', 'Signal: SIGhup : nginx'],
  ['reload', 'http://127.0.0.1:80/Reload', 'HTTP://127.0.0.1:80/Reload\n'],
  ['verify-port', '5432/postgres', '5432 / Postgres'],
  ['metrics-port', 'off', 'Off'],
  ['memory-limit', '64Mi', '64 Mi'],
])('%s: %j may be typed as %j', (option, clean, typed) => {
  expect(parse({ [option]: typed })).toEqual(parse({ [option]: clean }));
});

test.each([
  ['inject', '', 'true, false'],
  ['class', 'a/b', 'Kubernetes name'],
  ['names', 'pods', 'pod, services, service=SERVICE'],
  ['names', 'pod services', 'pod, services'],
  ['names', ' , ', 'expected a list'],
  ['names', 'service=web.other', "pod's own namespace"],
  ['names', 'dns=*.example.com', 'wildcard'],
  ['names', 'dns=10.0.0.1', 'write ip=10.0.0.1'],
  ['names', 'ip=10.0.0.0/8', 'one IPv4 or IPv6'],
  ['names', Array.from({ length: 65 }, (_, index) => `dns=h${index}`).join(), 'at most 64'],
  ['lifetime', '3600', 'with a unit'],
  ['lifetime', '-1h', 'with a unit'],
  ['lifetime', '9s', 'at least 10s'],
  ['lifetime', '99999999d', 'at most 100 years'],
  ['key-type', 'rsa-1024', 'rsa-2048'],
  ['mount-path', 'etc/tls', 'absolute'],
  ['mount-path', '/', 'other than /'],
  ['mount-path', '/etc/../x', '".."'],
  ['file-names', 'tls.crt=../x', 'FILE=NEW-NAME'],
  ['file-names', 'tls.crt=..data', 'FILE=NEW-NAME'],
  ['file-names', 'tls.crt=ca.crt', 'two files'],
  ['key-mode', '0999', 'octal'],
  ['reload', 'http://example.com/', 'loopback'],
  ['reload', 'http://127.0.0.1.example.com/', 'loopback'],
  ['reload', 'signal:KILL:app', 'HUP'],
  ['verify-port', '70000', '65535'],
  ['run-as-user', 'nginx', 'numeric'],
  ['memory-limit', '64m', '64Mi'],
  ['cpu-limit', 'lots', '100m'],
])('%s: %j is refused, naming the annotation and %j', (option, value, allowed) => {
  expect(() => parse({ [option]: value })).toThrow(
    `annotation podtls.io/${option} has the value "${value.slice(0, 9)}`,
  );
  expect(() => parse({ [option]: value })).toThrow(allowed);
});

test.each([
  ['podtls.io/lifetme', 'podtls.io/lifetime'],
  ['podtls.io/keyType', 'podtls.io/key-type'],
  ['PodTLS.io/class', 'podtls.io/class'],
  ['peer.podtls.io/name', 'peer.podtls.io/names'],
  ['peer.podtls.io/run-as-user', 'podtls.io/run-as-user'],
])('%s is unknown, and %s is suggested', (key, meant) => {
  expect(() => parse({ [key]: '1' })).toThrow(`annotation ${key} is unknown; the nearest known one is ${meant}`);
});

test.each([
  [{ 'podtls.io/constructor': 'x' }, 'is unknown'],
  [{ 'default.podtls.io/class': 'x' }, "credential's name"],
  [{ 'a.b.podtls.io/class': 'x' }, "credential's name"],
  [Object.fromEntries([...'abcdefgh'].map((name) => [`${name}.podtls.io/class`, 'x'])), 'at most 8'],
  [{ 'trust-only': 'true', names: 'pod' }, 'podtls.io/names does not go with podtls.io/trust-only'],
  [{ hosts: 'fleet', format: 'pkcs12' }, 'pem only'],
  [{ 'pkcs12-password-secret': 'a/b' }, 'add pkcs12'],
])('%j is refused', (annotations, message) => {
  expect(() => parse(annotations)).toThrow(message);
});

test('another prefix that merely ends like ours is not ours', () => {
  expect(parse({ 'notpodtls.io/anything': 'x' })).toEqual(parse({}));
});

test('any text for any option is read, or refused by name', () => {
  const option = fc.constantFrom(...Object.keys({ ...CREDENTIAL_OPTIONS, ...POD_OPTIONS }));
  const pieces = fc.constantFrom(
    'dns=',
    'ip=',
    'signal:',
    'http://',
    '127.0.0.1',
    '::',
    '/',
    '=',
    ',',
    '{pod}',
    '1',
    'e9',
    'h',
    '\n',
    '%',
    '[',
  );
  const text = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: pieces }));
  const property = fc.property(option, text, (name, value) => {
    try {
      parse({ [name]: value });
    } catch (error) {
      expect(error).toBeInstanceOf(InvalidValue);
      expect(error.message).toContain(`podtls.io/${name}`);
    }
  });
  fc.assert(property, { seed: 3, numRuns: 3000 });
});

test('a duration survives being written and read', () => {
  fc.assert(
    fc.property(fc.nat(3_000_000_000), (seconds) => parseDuration(formatDuration(seconds)) === seconds),
    { seed: 4 },
  );
});
