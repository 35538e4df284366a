import fc from 'fast-check';
import { hostSubjects } from '../../issuer/names/hosts.ts';
import { parsePolicy } from '../../issuer/policy/policy.ts';
import { CREDENTIAL_OPTIONS, POD_OPTIONS } from '../../shared/annotations/options.ts';
import { parseAnnotations } from '../../shared/annotations/parse.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { damagedText, fuzz } from './support.ts';

/** Good values to start from. An option that is not here gets the others'. */
const SAMPLES = {
  app: ['nginx', 'postgresql'],
  names: [
    'pod, services',
    'dns={pod}.example.com, ip=[2001:db8::1]',
    'service=web, node, spiffe',
    'dns=bücher.example',
  ],
  lifetime: ['1h30m', '7d', '90s'],
  usages: ['server, client'],
  format: ['pem, pkcs12'],
  'trust-only': ['true'],
  'pkcs12-password-secret': ['store/password'],
  'mount-path': ['/etc/tls/'],
  'file-names': ['tls.crt=server.crt, tls.key=server.key'],
  'key-mode': ['0640'],
  reload: ['http://127.0.0.1:8080/-/reload', 'https://[::1]:1/a?b', 'signal:HUP:nginx', 'exec:true', 'evict'],
  'verify-port': ['8443, 5432/postgres'],
  'verify-grace': ['30s'],
  proxy: ['8443:8080, 9443:9090/h2/proxy-protocol'],
  connect: ['6379:redis:6380, 5432:db.data.svc:5432/postgres', '1:[fd00::1]:2'],
  'proxy-clients': ['shop/web, ops/*'],
  'metrics-port': ['9405', 'off'],
  'cpu-limit': ['100m', '0.5', '1e3'],
  'memory-limit': ['64Mi', '1 G'],
};

const annotation = fc.oneof(
  ...Object.keys({ ...CREDENTIAL_OPTIONS, ...POD_OPTIONS }).map((option) => {
    const keys = [`podtls.io/${option}`, `second.podtls.io/${option}`];
    const key = fc.oneof({ arbitrary: fc.constantFrom(...keys), weight: 9 }, damagedText(keys));
    return fc.tuple(key, damagedText(SAMPLES[option] ?? Object.values(SAMPLES).flat()));
  }),
);

fuzz(
  'annotations',
  fc.array(annotation, { minLength: 1, maxLength: 3 }),
  (entries) =>
    // The request is frozen into the pod as JSON, where these would turn into null.
    JSON.stringify(parseAnnotations({ 'podtls.io/inject': 'true', ...Object.fromEntries(entries) }), (key, value) => {
      if (typeof value === 'number' && !Number.isSafeInteger(value)) throw new Error(`${key} is ${value}`);
      return value;
    }),
  (error) => error instanceof InvalidValue,
  3000,
);

const allow = { names: ['hosts'], dnsPatterns: ['**.example.com'], ipRanges: ['192.0.2.0/24', '2001:db8::/32'] };
const policy = parsePolicy('fleet', { namespaceSelector: {}, allow, source: {} });
const LISTS = [
  'dns=a.example.com, ip=192.0.2.1',
  '# rack\nDNS = b.example.com.;ip=[2001:db8::1]',
  'ip=::ffff:192.0.2.9',
];

fuzz(
  'host lists',
  fc.dictionary(fc.constantFrom('a', 'b.example.com', '__proto__', 'ca.crt'), damagedText(LISTS), { maxKeys: 2 }),
  (data) => {
    const facts = { hosts: () => data };
    hostSubjects('fleet', { policy, facts, pod: { namespace: 'shop' }, domains: { cluster: 'cluster.local' } });
  },
  (error) => error instanceof Refusal,
  2000,
);
