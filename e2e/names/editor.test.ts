// Takes about 20 s.
import { X509Certificate } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { ROUTES } from '../../shared/contract/protocol.ts';
import { openssl } from '../../test/support/openssl.ts';
import {
  type Api,
  busyboxImage,
  callIssuer,
  eventually,
  type Manifest,
  type Namespace,
  pod,
  service,
  sharedCluster,
} from '../support/index.ts';
import { classFor, classWith, namesOf, parseNames, podNames, serviceNames, warningOn } from '../support/names.ts';

/** Everything here is done with the `edit` role in `ns`. Both namespaces are the test's own. */
let ns: Namespace;
let other: Namespace;
let editor: Api;
let className: string;
let othersClass: string;
let bank: Manifest;
let image: string;
let manual: Manifest;
let token: string;

const RBAC = 'rbac.authorization.k8s.io';

beforeAll(async () => {
  const cluster = await sharedCluster();
  [ns, other] = await Promise.all([cluster.namespace({ prefix: 'mine' }), cluster.namespace({ prefix: 'theirs' })]);
  const allow = {
    names: ['pod', 'services', 'spiffe', 'external', 'dns', 'ip'],
    dnsPatterns: ['*.{namespace}.apps.example.com', '**.svc', '**.cluster.local'],
    ipRanges: ['192.0.2.0/28'],
  };
  [className, othersClass] = [await classFor(ns, { allow }), await classFor(other, { allow })];
  bank = await other.create(service('bank', 443, { selector: { role: 'bank' } }));
  await ns.create({
    apiVersion: `${RBAC}/v1`,
    kind: 'RoleBinding',
    metadata: { name: 'editor' },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'edit' },
    subjects: [{ apiGroup: RBAC, kind: 'User', name: 'editor' }],
  });
  editor = ns.as('editor');
  image = await cluster.load(busyboxImage());

  // A pod with no sidecar, whose token is used by hand.
  const labels = { role: 'bank', 'kubernetes.io/metadata.name': other.name };
  await eventually(() => editor.create(pod({ name: 'manual', image, inject: false, labels })));
  manual = await ns.ready('manual');
  const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name: 'manual', uid: manual.metadata.uid };
  const path = `/api/v1/namespaces/${ns.name}/serviceaccounts/default/token`;
  token = (await editor.call('POST', path, { spec: { audiences: ['podtls.io/issuer'], boundObjectRef } })).status.token;
  for (const name of [className, othersClass]) await classWith(cluster, name, 'Ready');
});

/** Each replica learns of a new class by itself, so "not yet" is tried again. */
function call(route: string, names: string[], fields: Manifest = {}): Promise<Manifest> {
  const body = {
    podIPs: [],
    ...fields,
    request: { credential: 'default', class: className, names, ...fields.request },
  };
  return eventually(async () => {
    const reply = await callIssuer(ns, route, { method: 'POST', token, body, keepAlive: true });
    expect(['ClassNotFound', 'ClassNotReady', 'Throttled']).not.toContain(reply.body.code);
    return reply.body;
  });
}

async function offered(names: string[], fields?: Manifest) {
  const { grant, code } = await call(ROUTES.offer, names, fields);
  return code ?? grant.subjects.flatMap(({ dnsNames, ips, uris }: Manifest) => [...dnsNames, ...ips, ...uris]).sort();
}

test('fields that an editor writes never become names, even inside the allowed patterns', async () => {
  const allowed = `www.${ns.name}.apps.example.com`;
  const selector = { app: 'greedy' };
  const wish = { loadBalancer: { ingress: [{ ip: '192.0.2.4' }] } };
  const services = [
    service('example', 443, { selector, externalIPs: ['192.0.2.1'] }),
    { ...service('balanced', 443, { selector, type: 'LoadBalancer', loadBalancerIP: '192.0.2.2' }), status: wish },
    service('ported', 443, { selector, type: 'NodePort' }),
    service('alias', 443, { selector, type: 'ExternalName', externalName: allowed, ipFamilyPolicy: undefined }),
  ];
  const created = await Promise.all(services.map((each) => editor.create(each)));
  // The edit role has lost the right to write these, but many clusters give it back.
  await ns.create({
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { name: 'example-extra', labels: { 'kubernetes.io/service-name': 'example' } },
    addressType: 'IPv4',
    endpoints: [{ addresses: ['192.0.2.5'], hostname: 'bank' }],
  });
  const greedy = pod({
    name: 'greedy',
    image,
    labels: { role: 'bank' },
    annotations: { 'podtls.io/class': className, 'podtls.io/names': 'pod, services, external, service=alias' },
    spec: {
      hostname: 'bank',
      subdomain: other.name,
      hostAliases: [{ ip: '192.0.2.3', hostnames: [allowed] }],
      dnsConfig: { searches: [`${other.name}.svc.cluster.local`] },
    },
  });
  await editor.create({ ...greedy, status: { podIPs: [{ ip: '192.0.2.6' }] } });

  const expected = [...podNames(await ns.ready('greedy')), ...created.flatMap(serviceNames)].sort();
  expect(await namesOf(ns, 'greedy')).toEqual(expected);
  expect(await warningOn(ns, 'greedy', 'NameLeftOut')).toMatch(/NodePort Service ported.*add "node"/);
  expect(await offered(['external=balanced'])).toBe('WaitingForAddress');
  expect(await offered(['external=ported'])).toBe('NameNotAllowed');
});

test('an editor cannot write what names do come from', async () => {
  await editor.create(service('own', 443, { type: 'LoadBalancer' }));
  const writes = [
    () => editor.patch('Pod', 'manual/status', { status: { podIPs: [{ ip: '192.0.2.7' }] } }),
    () => editor.patch('Service', 'own/status', { status: { loadBalancer: { ingress: [{ ip: '192.0.2.7' }] } } }),
    () => editor.patch('Namespace', ns.name, { metadata: { labels: { team: 'theirs' } } }),
    () => editor.patch('CredentialClass', className, { spec: { allow: { shortNames: true } } }),
  ];
  for (const write of writes) await expect(write()).rejects.toMatchObject({ status: 403 });
});

test("an address that a controller copied from an editor's wish must still match the class", async () => {
  await editor.create(service('wished', 443, { type: 'LoadBalancer', selector: { app: 'none' } }));
  const ingress = [{ ip: '192.0.2.16' }, { hostname: `www.${other.name}.apps.example.com` }, { ip: '192.0.2.15' }];
  await ns.patch('Service', 'wished/status', { status: { loadBalancer: { ingress } } });
  await eventually(async () => expect(await offered(['external=wished'])).toBe('NameNotAllowed'));
  await eventually(async () => expect(await offered(['external=wished'], { renewal: true })).toEqual(['192.0.2.15']));
});

test('a class that does not select the namespace gives nothing, whatever the pod is labelled', async () => {
  const request = { class: othersClass };
  expect(await offered(['pod'], { request })).toBe('ClassNotAllowed');
  expect(await offered([], { request: { ...request, trustOnly: true } })).toBe('ClassNotAllowed');
  expect((await call(ROUTES.credential, ['pod'], { request })).code).toBe('ClassNotAllowed');
  expect(await warningOn(ns, 'manual', 'ClassNotAllowed')).toContain('spec.namespaceSelector');
});

// These use up the pod's budget of Events, so they follow the test that looks for one.
test("short names, other namespaces' names and near misses of the patterns are refused", async () => {
  const own = `${ns.name}.apps.example.com`;
  expect(await offered([`dns=www.${own}`, 'ip=192.0.2.15'])).toEqual(['192.0.2.15', `www.${own}`]);

  const hostNames = [
    ...['bank', `bank.${other.name}`, `bank.${other.name}.svc`, `bank.${other.name}.svc.cluster.local`],
    ...[`BANK.${other.name}.SVC.`, 'kubernetes.default.svc', `10-0-0-1.${other.name}.pod.cluster.local`],
    ...[`www.${other.name}.apps.example.com`, own, `a.b.${own}`, `www.x${own}`, `www.${own}.example.org`],
    ...[`www.${ns.name}.appsxexample.com`, `www.${ns.name}-2.apps.example.com`, `{pod}.{pod}.${own}`],
  ];
  const addresses = ['192.0.2.16', '::ffff:192.0.2.16', '::c000:201', ...bank.spec.clusterIPs];
  const outcomes = {
    NameNotAllowed: [...hostNames.map((name) => `dns=${name}`), ...addresses.map((ip) => `ip=${ip}`), 'node'],
    MalformedRequest: [`dns=*.${own}`, `service=bank.${other.name}`, `service=${other.name}/bank`, 'ip=192.0.2.0/28'],
    WaitingForService: ['service=bank', 'external=bank'],
  };
  for (const [code, entries] of Object.entries(outcomes))
    for (const entry of entries) expect(await offered([entry]), entry).toBe(code);
});

test('a hand-written sidecar gets its own names, and none that it claims', async () => {
  const own = podNames(manual).sort();
  const claims = { namespace: other.name, pod: 'bank', dnsNames: serviceNames(bank), renewal: true };
  expect(await offered(['pod', 'services'], claims)).toEqual(own);
  expect(await offered(['pod'], { podIPs: bank.spec.clusterIPs })).toBe('WaitingForPodIP');

  const sign = (namespace: string, names: string[], ...more: string[]) => {
    const altNames = names.map((name) => `${/^[\d.]+$|:/.test(name) ? 'IP' : 'DNS'}:${name}`).join();
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', 'key'];
    const identity = ['-subj', `/CN=${namespace}\\/default`, '-addext', `subjectAltName=${altNames}`];
    return call(ROUTES.credential, ['pod'], {
      csrs: [{ csr: openssl(['req', '-new', ...key, ...identity, ...more]) }],
    });
  };
  const { chains } = await sign(ns.name, own);
  expect(parseNames(new X509Certificate(chains[0]).subjectAltName)).toEqual(own);
  for (const name of serviceNames(bank)) expect((await sign(ns.name, [...own, name])).code).toBe('CsrMismatch');
  expect((await sign(other.name, own)).code).toBe('CsrMismatch');
  expect((await sign(ns.name, own, '-addext', 'basicConstraints=CA:TRUE')).code).toBe('CsrForbiddenExtension');
});
