// Takes about 60 s.
/** Trust for clients: stock programs, namespaces that get no certificate, and the outside. */
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { digestOfFiles } from '../support/digest.ts';
import { container, eventually, programImage, run, sharedCluster, tools } from '../support/index.ts';
import { javaImage } from '../support/java-images.ts';
import { managedClass } from '../support/managed-class.ts';
import { CACHE_DIR } from '../support/settings.ts';
import { standInFor } from '../support/stand-in-images.ts';

const SERVER = `const read = (name) => fs.readFileSync('/var/run/podtls/' + name);
const repository = { '/info/refs': '1'.repeat(40) + '\\trefs/heads/hello\\n', '/HEAD': 'ref: refs/heads/hello\\n' };
const answer = ({ url }, response) => response.end(repository[url.split('?')[0]] ?? 'hello');
http2.createSecureServer({ key: read('tls.key'), cert: read('tls.crt'), allowHTTP1: true }, answer)
  .listen(8443, () => console.log('listening'));`;

const DEBIAN_MODULES = '/usr/lib/python3/dist-packages';

async function goAndPythonImage() {
  const folder = join(CACHE_DIR, `go-fetch-${digestOfFiles('e2e/judges/fetch.go')}`);
  mkdirSync(folder, { recursive: true });
  const fetch = join(folder, 'fetch');
  const env = { GOCACHE: join(CACHE_DIR, 'go-build'), GOPATH: join(folder, 'path') };
  const [go, python] = await tools('go', '/usr/bin/python3', `${DEBIAN_MODULES}/grpc/__init__.py`);
  await run([go, 'build', '-o', fetch, 'e2e/judges/fetch.go'], { env });
  const library = (await run([python, '-c', 'import sysconfig; print(sysconfig.get_path("stdlib"))'])).trim();
  return programImage({
    name: 'go-python',
    programs: [fetch, python],
    paths: [library, `${DEBIAN_MODULES}/grpc`, `${DEBIAN_MODULES}/six.py`],
  });
}

/** Debian builds both with GnuTLS, which reads no variable. */
async function gitAndWgetImage() {
  const programs = await tools('/usr/bin/git', '/usr/bin/wget');
  return programImage({ name: 'git-wget', programs, paths: ['/usr/lib/git-core/git-remote-https'] });
}

/** It reads no variable, and so has the line that the manual gives for its php.ini. */
function phpImage() {
  const modules = '/usr/lib/php/20240924';
  const fix = /`(curl\.cainfo = .*?)`/.exec(readFileSync('docs/reference/annotations.md', 'utf8'))[1];
  return programImage({
    name: 'php',
    debianStable: true,
    programs: ['/usr/bin/php8.4'],
    paths: [`${modules}/curl.so`],
    files: { '/etc/php/8.4/cli/php.ini': `extension = curl\n${fix}\n` },
  });
}

test('ten stock clients fetch from a pod by its IP with no flag, and only with system-trust', async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace();
  await ns.createPod({ name: 'server', command: ['node', '-e', SERVER] });
  const [ip] = await ns.podIPs('server');
  const url = `https://${ip}:8443/`;
  const goAndPython = goAndPythonImage();
  const java = `echo "$SOURCE" > /tmp/Fetch.java && java /tmp/Fetch.java ${url}`;
  const openssl = `echo GET / HTTP/1.0 | sed G | openssl s_client -crlf -quiet -verify_return_error -verify_ip ${ip} ${ip}:8443`;
  const gitAndWget = gitAndWgetImage();
  const channel = `grpc.secure_channel("${ip}:8443", grpc.ssl_channel_credentials())`;
  const clients = {
    git: [gitAndWget, 'git', 'ls-remote', url],
    wget: [gitAndWget, 'wget', '-nv', '-O-', url],
    grpc: [
      goAndPython,
      'python3',
      '-c',
      `import grpc; grpc.channel_ready_future(${channel}).result(30); print("hello")`,
    ],
    curl: [standInFor('curlimages/curl'), 'curl', '-sS', url],
    openssl: [standInFor('alpine/openssl'), 'sh', '-c', openssl],
    python: [goAndPython, 'python3', '-c', `import urllib.request as r; print(r.urlopen("${url}").read())`],
    go: [goAndPython, 'fetch', url],
    node: [standInFor('node'), 'node', '-e', `fetch('${url}').then((r) => r.text()).then(console.log)`],
    php: [phpImage(), 'php8.4', '-r', `curl_exec($c = curl_init('${url}')); echo curl_error($c);`],
    java: [javaImage({ name: 'java' }), 'sh', '-c', java],
  };
  const env = [{ name: 'SOURCE', value: readFileSync('e2e/judges/Fetch.java', 'utf8') }];
  const containers = [];
  for (const [name, [image]] of Object.entries(clients))
    containers.push(container({ name, image: await cluster.load(image), env }));
  const named = (name) => containers.find((each) => each.name === name);
  const plain = { ...named('curl'), name: 'plain' };
  const own = {
    ...named('java'),
    name: 'own',
    envFrom: [{ configMapRef: { name: 'own' } }, { secretRef: { name: 'absent', optional: true } }],
  };
  await ns.create({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'own' },
    data: { SSL_CERT_FILE: '/own.crt', JAVA_TOOL_OPTIONS: '-Djavax.net.ssl.trustStore=/own.p12' },
  });
  await ns.startPod({
    name: 'client',
    annotations: {
      'podtls.io/trust-only': 'true',
      'podtls.io/system-trust': 'true',
      'podtls.io/mount-path': `/etc/it's "my" tls`,
      'podtls.io/containers': [...Object.keys(clients), 'own'].join(),
    },
    spec: { containers: [...containers, plain, own] },
  });
  await eventually(async () => expect(await ns.logs('server')).toContain('listening'));

  for (const [name, [, ...command]] of Object.entries(clients))
    expect(await ns.exec('client', command, { container: name }), name).toContain('hello');
  await expect(ns.exec('client', ['curl', '-sS', url], { container: 'plain' })).rejects.toThrow(/certificate/);
  expect(await ns.exec('client', ['sh', '-c', 'echo $SSL_CERT_FILE'], { container: 'own' })).toBe('/own.crt\n');
  // Java's own truststore wins, from envFrom and from a start script.
  const showStore = 'java -XshowSettings:properties -version 2>&1 | grep "trustStore ="';
  const script = `JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -Djavax.net.ssl.trustStore=/own.p12" ${showStore}`;
  expect(await ns.exec('client', ['sh', '-c', showStore], { container: 'own' })).toContain('= /own.p12');
  expect(await ns.exec('client', ['sh', '-c', script], { container: 'java' })).toContain('= /own.p12');
  expect(await ns.readFile('client', `/etc/it's "my" tls/ca.crt`, 'curl')).toBe(await ns.trust());
});

test('a namespace with trust alone verifies etcd and cannot write to it, and its users export the bundle', async () => {
  const cluster = await sharedCluster();
  const { name, ns, podtls } = await managedClass(cluster, 'data', '1h');
  await cluster.patch('CredentialClass', name, {
    spec: { trust: { namespaceSelector: { matchLabels: { trusts: name } } } },
  });
  const labels = { trusts: name };
  const [legacy, outside] = [
    await cluster.namespace({ labels }),
    await cluster.namespace({ labels, injection: false }),
  ];
  const [image, curl] = [
    await cluster.load(standInFor('quay.io/coreos/etcd')),
    await cluster.load(standInFor('curlimages/curl')),
  ];
  const files = (...flags) =>
    ['ca.crt', 'tls.crt', 'tls.key'].map((file, at) => `--${flags[at]}=/var/run/podtls/${file}`);
  const ofClass = { 'podtls.io/class': name };
  const listen = ['--listen-client-urls=https://0.0.0.0:2379', '--advertise-client-urls=https://127.0.0.1:2379'];
  const command = [
    'etcd',
    '--data-dir=/tmp/etcd',
    '--client-cert-auth',
    ...listen,
    ...files('trusted-ca-file', 'cert-file', 'key-file'),
  ];
  const bundle = await outside.trust(`class.${name}.crt`);
  const mounted = {
    container: { volumeMounts: [{ name: 'trust', mountPath: '/trust' }] },
    spec: { volumes: [{ name: 'trust', configMap: { name: 'podtls-trust' } }] },
  };
  await Promise.all([
    ns.startPod({ name: 'etcd', image, command, annotations: ofClass }),
    legacy.startPod({ name: 'reader', image: curl, annotations: { ...ofClass, 'podtls.io/trust-only': 'true' } }),
    legacy.createPod({ name: 'writer', image, annotations: ofClass }),
    outside.startPod({ name: 'reader', image: curl, inject: false, ...mounted }),
  ]);
  const endpoint = `https://${(await ns.podIPs('etcd'))[0]}:2379`;
  const etcdctl = (...args) =>
    ns.exec('etcd', ['etcdctl', `--endpoints=${endpoint}`, ...files('cacert', 'cert', 'key'), ...args]);
  await eventually(() => etcdctl('put', 'key', 'from data'));

  for (const [from, ca] of [
    [legacy, '/var/run/podtls/ca.crt'],
    [outside, `/trust/class.${name}.crt`],
  ]) {
    const put = `curl -v --cacert ${ca} ${endpoint}/v3/kv/put -d '{"key":"a2V5","value":"eA=="}' 2>&1; echo "exit $?"`;
    expect(await from.exec('reader', ['sh', '-c', put])).toMatch(/certificate verify ok.*exit [1-9]/s);
  }
  expect(await etcdctl('get', 'key')).toContain('from data');
  await eventually(async () =>
    expect((await legacy.events('writer')).map(({ message }) => message).join()).toMatch(/only its trust bundle/),
  );

  expect((await podtls('ca', 'export', name)).stdout).toBe(bundle);
  await outside.kubectl('create', 'rolebinding', 'viewer', '--clusterrole=view', '--user=viewer');
  const store = join(cluster.dir, `${name}.p12`);
  const asViewer = `"$0" dist/podtls.cjs ca export ${name} --as viewer -n ${outside.name} --format pkcs12 > ${store}`;
  await eventually(() => cluster.exec(['sh', '-c', asViewer, process.execPath]));
  const listed = await run([
    ...(await tools('keytool')),
    '-list',
    '-rfc',
    '-keystore',
    store,
    '-storepass',
    'changeit',
  ]);
  expect(listed.replaceAll('\r', '')).toContain(bundle);

  await cluster.patch('CredentialClass', name, { spec: { trust: null } });
  await eventually(async () => {
    expect((await outside.list('ConfigMap')).map(({ metadata }) => metadata.name)).toEqual(['kube-root-ca.crt']);
    expect((await legacy.get('ConfigMap', 'podtls-trust')).data).not.toHaveProperty([`class.${name}.crt`]);
  });
});
