// Takes about 100 s. The proxy before real apps takes nothing away from them.
import { once } from 'node:events';
import { expect, test, vi } from 'vitest';
import { DISTRUST_ANNOTATION, ISSUER_PORT } from '../../shared/contract/names.ts';
import { expectNoProblem, expectUnhealthy } from '../health/support/verdicts.ts';
import {
  container,
  eventually,
  handshake,
  hostPort,
  isReady,
  PODTLS_NAMESPACE,
  restartsOf,
  sharedCluster,
} from '../support/index.ts';
import { managedClass } from '../support/managed-class.ts';
import { standInFor } from '../support/stand-in-images.ts';
import { healthOf } from '../support/verdict.ts';
import { dial, httpd, proxyMetric, runInBackground, withReason } from './support.ts';

vi.setConfig({ maxConcurrency: 4 });

const OFTEN = { periodSeconds: 2, timeoutSeconds: 10 };
const IDENTITY = '/var/run/podtls/tls-combined.pem';

async function newWorld() {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'proxy', podSecurity: 'baseline' });
  const ca = await ns.trust();
  const get = async (url, options = {}) => (await cluster.network.request(url, { ca, ...options })).text;
  const image = (name) => cluster.load(standInFor(name));
  return { cluster, ns, ca, get, image };
}

test.concurrent('one client cannot lock others out or fail the probes, and clients that have gone are freed', async () => {
  const { cluster, ns, ca } = await newWorld();
  const app = `require('http').createServer((q, r) => r.end('ok')).listen(8080, '127.0.0.1');
    require('net').createServer({ allowHalfOpen: true }, (silent) => silent.on('error', () => {})).listen(9080, '127.0.0.1')`;
  const probe = { httpGet: { port: 8443, scheme: 'HTTPS' }, periodSeconds: 2, timeoutSeconds: 30 };
  const { status } = await ns.startPod({
    command: ['node', '-e', app],
    annotations: { 'podtls.io/proxy': '8443:8080, 9443:9080' },
    container: { livenessProbe: { ...probe, initialDelaySeconds: 10 }, readinessProbe: probe },
  });
  const metric = (pattern) => proxyMetric(cluster, status.podIP, pattern);
  for (const _ of [1, 2, 3]) {
    const client = await dial(cluster, status.podIP, 9443, { ca });
    client.end('request', () => client.destroy());
  }
  await eventually(async () => expect(await metric('connections_total.*"9443".*"forwarded"')).toBe(3));
  await eventually(async () => expect(await metric('open_connections.*"9443"')).toBe(0), {
    timeout: 120_000,
    interval: 2000,
  });

  await runInBackground(cluster, `node e2e/judges/hold-connections.cjs ${status.podIP} 9443 2000`, 'held');
  await eventually(async () => expect(await metric('open_connections.*"9443"')).toBe(2000));
  await expect(dial(cluster, status.podIP, 8443, { ca })).rejects.toThrow();
  const annotations = { 'podtls.io/connect': `8080:${status.podIP}:8443` };
  await ns.startPod({ name: 'modest', annotations });
  expect(await ns.exec('modest', ['wget', '-qO-', 'http://127.0.0.1:8080/'])).toBe('ok');
  expect(await metric('connections_total.*"9443".*"over_limit"')).toBe(1);
  const pod = await ns.get('Pod', 'app');
  expect([isReady(pod), restartsOf(pod)]).toEqual([true, [0, 0]]);
});

test.concurrent('Redis and PostgreSQL give a client of the proxy none of the rights of localhost', async () => {
  const { cluster, ns, ca, image } = await newWorld();
  const postgres = `echo sample >/tmp/pw; initdb --no-sync -D /tmp/db -U postgres --pwfile /tmp/pw
    echo 'host all all all scram-sha-256' >>/tmp/db/pg_hba.conf
    exec postgres -D /tmp/db -c listen_addresses='*' -c unix_socket_directories=/tmp`;
  const accepts = (port) => ({ readinessProbe: { tcpSocket: { port }, ...OFTEN } });
  const containers = [
    container({
      name: 'redis',
      image: await image('redis'),
      command: ['redis-server', '--dir', '/tmp'],
      ...accepts(6379),
    }),
    container({ name: 'postgres', image: await image('postgres'), command: ['sh', '-ec', postgres], ...accepts(5432) }),
  ];
  await ns.startPod({ annotations: { 'podtls.io/proxy': '6380:6379, 5433:5432' }, spec: { containers } });
  const startup = Buffer.concat([Buffer.from('0000001700030000', 'hex'), Buffer.from('user\0postgres\0\0')]);
  for (const ip of await ns.podIPs('app')) {
    const answerTo = async (port, request) => {
      const client = await dial(cluster, ip, port, { ca, checkServerIdentity() {} });
      client.write(request);
      return String(await once(client, 'data'));
    };
    expect(await answerTo(6380, 'SET key value\r\n')).toMatch(/^-DENIED/);
    expect(await answerTo(5433, startup)).toMatch(/^R.*SCRAM-SHA-256/s);
  }
});

test.concurrent('with proxy-clients an app on every address does not start, and the condition says why', async () => {
  const { cluster, ns } = await newWorld();
  const annotations = { 'podtls.io/proxy': '8443:8080', 'podtls.io/proxy-clients': 'monitoring/prometheus' };
  await ns.createPod({ command: httpd('8080'), annotations });
  const pod = await withReason(ns, 'app', 'AppUnreachable');
  expect(healthOf(pod).message).toMatch(/"address already in use". Fix: have the app listen on 127.0.0.1, port 8080/);
  await expectUnhealthy(ns, pod, 'AppUnreachable');
  for (const ip of await ns.podIPs('app'))
    await expect(cluster.network.request(`http://${hostPort(ip, 8080)}/`)).rejects.toThrow();
});

test.concurrent('HTTP, HTTPS and TCP probes pass with proxy-clients, fail with the app, and show a caller nothing', async () => {
  const { cluster, ns } = await newWorld();
  const { spec, status } = await ns.startPod({
    command: httpd('127.0.0.1:8080'),
    annotations: { 'podtls.io/proxy': '8080:8080', 'podtls.io/proxy-clients': 'monitoring/prometheus' },
    container: {
      ports: [{ name: 'web', containerPort: 8080 }],
      startupProbe: { tcpSocket: { port: 'web' }, ...OFTEN, failureThreshold: 60 },
      livenessProbe: { httpGet: { path: '/', port: 8080, scheme: 'HTTPS' }, ...OFTEN, failureThreshold: 1000 },
      readinessProbe: { httpGet: { path: '/index.html', port: 'web' }, ...OFTEN, failureThreshold: 1 },
    },
  });
  const { port, path } = spec.containers[0].livenessProbe.httpGet;
  const call = (target) => cluster.network.request(`http://${status.podIP}:${port}${target}`);
  expect([await call(path), await call('/index.html')]).toMatchObject([
    { status: 200, text: '' },
    { status: 404, text: '' },
  ]);
  await expectNoProblem(ns, await withReason(ns, 'app', 'CredentialsCurrent'));
  await ns.exec('app', ['rm', '/tmp/index.html']);
  await eventually(async () => {
    expect(isReady(await ns.get('Pod', 'app'))).toBe(false);
    expect((await ns.events('app')).map(({ message }) => message).join()).toMatch(/Readiness probe failed.*404/);
  });
});

test.concurrent("an app on the pod's IP is reached, by port-forward too, and a wrong port shows on the pod", async () => {
  const { cluster, ns, ca, get } = await newWorld();
  const { status } = await ns.startPod({
    command: httpd('$POD_IP:8080'),
    annotations: { 'podtls.io/proxy': '8443:8080, 9443:9999' },
    container: {
      env: [{ name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } }],
      readinessProbe: { tcpSocket: { port: 8443 }, ...OFTEN },
    },
  });
  expect(await get(`https://${status.podIP}:8443/`)).toBe('ok\n');
  await runInBackground(cluster, `kubectl -n ${ns.name} port-forward pod/app 18443:8443`, 'Forwarding');
  expect(await cluster.exec(['curl', '-sSk', 'https://127.0.0.1:18443/'])).toBe('ok\n');

  const servers = [
    [status.podIP, 8443],
    [`podtls-webhook.${PODTLS_NAMESPACE}.svc`, 443],
    [`podtls-issuer.${PODTLS_NAMESPACE}.svc`, ISSUER_PORT],
  ];
  for (const [host, port] of servers) {
    const suiteFor = async (cipher) => {
      const argv = ['openssl', 's_client', '-tls1_2', '-cipher', cipher, '-connect', `${host}:${port}`];
      return /Cipher is (\S+)/.exec((await cluster.attempt(argv, { input: '' })).stdout)?.[1];
    };
    expect([await suiteFor('ALL:!AESGCM:!CHACHA20'), await suiteFor('ALL')]).toEqual([
      '(NONE)',
      expect.stringMatching(/^ECDHE/),
    ]);
  }

  await handshake(cluster, { host: status.podIP, port: 9443, ca });
  await expect(get(`https://${status.podIP}:9443/`)).rejects.toThrow();
  expect(healthOf(await withReason(ns, 'app', 'AppUnreachable')).message).toContain('port 9999 of loopback');
});

test.concurrent('a gRPC server with a grpc probe, and an app with /h2, answer a client that offers both protocols', async () => {
  const { cluster, ns, ca, image } = await newWorld();
  const urls = '--listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379';
  const h2c = "require('http2').createServer((q, r) => r.end('HTTP/' + q.httpVersion)).listen(8080, '127.0.0.1')";
  const containers = [
    container({
      name: 'etcd',
      image: await image('quay.io/coreos/etcd'),
      command: `etcd --data-dir=/tmp/etcd ${urls}`.split(' '),
      readinessProbe: { grpc: { port: 2379 }, ...OFTEN },
    }),
    container({
      image: await image('node'),
      command: ['node', '-e', h2c],
      readinessProbe: { httpGet: { port: 8443, scheme: 'HTTPS' }, ...OFTEN },
    }),
  ];
  const { status } = await ns.startPod({
    annotations: { 'podtls.io/proxy': '2379:2379, 8443:8080/h2' },
    spec: { containers },
  });
  const curl = (script) =>
    cluster.exec(['bash', '-c', `curl -sS --http2 --cacert <(echo "$CA") ${script}`], { env: { CA: ca } });
  expect(await curl(`https://${status.podIP}:8443/`)).toBe('HTTP/2.0');
  const grpc = `-D - -o /dev/null -H 'content-type: application/grpc' -H 'te: trailers' --data-binary @<(head -c 5 /dev/zero)`;
  expect(await curl(`${grpc} https://${status.podIP}:2379/etcdserverpb.Maintenance/Status`)).toMatch(
    /^HTTP\/2 200.*grpc-status: 0/s,
  );
});

test.concurrent("nginx and HAProxy read the client's address and identity from the PROXY header, and their probes pass", async () => {
  const { ns, image } = await newWorld();
  const folders = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((each) => `${each}_temp_path /tmp/${each};`);
  const fields = ['addr', 'server_port', 'tlv_0xE0', 'tlv_ssl_cn', 'tlv_ssl_verify', 'tlv_ssl_version'];
  const nginx = `daemon off; pid /tmp/pid; events {} http { access_log off; ${folders.join(' ')}
    server { listen 127.0.0.1:8080 proxy_protocol; return 200 "${fields.map((each) => `$proxy_protocol_${each}`).join(' ')}"; } }`;
  const haproxy = `frontend web\n mode http\n timeout client 9s\n bind 127.0.0.1:9080 accept-proxy
    http-request return status 200 content-type text/plain lf-string "%[src] %[dst_port]"\n`;
  const serving = async (name, from, config, command, port) =>
    container({
      name,
      image: await from,
      command: ['sh', '-c', `echo "$CONFIG" >/tmp/config; exec ${command} /tmp/config`],
      env: [{ name: 'CONFIG', value: config }],
      readinessProbe: { httpGet: { port }, ...OFTEN },
    });
  const containers = [
    await serving('nginx', image('nginx'), nginx, 'nginx -e stderr -c', 8080),
    await serving('haproxy', image('haproxy'), haproxy, 'haproxy -f', 9080),
  ];
  const annotations = {
    'podtls.io/proxy': '8443:8080/proxy-protocol, 9443:9080/http1/proxy-protocol',
    'podtls.io/proxy-clients': `${ns.name}/*`,
  };
  await Promise.all([
    ns.startPod({ annotations, spec: { containers } }),
    ns.startPod({ name: 'client', image: await image('curlimages/curl') }),
  ]);
  const [servers, clients] = await Promise.all([ns.podIPs('app'), ns.podIPs('client')]);
  for (const [family, server] of [servers[0], `[${servers[1]}]`].entries()) {
    const curl = ['curl', '-sS', '--cacert', '/var/run/podtls/ca.crt', '--cert', IDENTITY];
    const get = (port) => ns.exec('client', [...curl, `https://${server}:${port}/`]);
    expect(await get(8443)).toBe(`${clients[family]} 8443 ${ns.name}/default ${ns.name}/default 0 TLSv1.3`);
    expect(await get(9443)).toBe(`${clients[family]} 9443`);
  }
});

test.concurrent("a class's edit that locks callers out shows on the pod, and a distrusted root ends their connections", async () => {
  const { name, ns, ca: status } = await managedClass(await sharedCluster(), 'proxy', '1h');
  const { cluster } = ns;
  const own = { 'podtls.io/class': name };
  const annotations = { ...own, 'podtls.io/proxy': '8443:8080', 'podtls.io/proxy-clients': `${ns.name}/default` };
  const echo = "require('net').createServer((s) => s.on('error', () => {}).pipe(s)).listen(8080, '127.0.0.1')";
  const [server] = await Promise.all([
    ns.startPod({
      command: ['node', '-e', echo],
      annotations,
      container: { readinessProbe: { tcpSocket: { port: 8080 }, ...OFTEN } },
    }),
    ns.startPod({ name: 'client', annotations: own }),
  ]);
  const ping = (client) =>
    new Promise((resolve) => {
      client.once('data', () => resolve(true)).once('close', () => resolve(false));
      client.write('ping', (error) => error && resolve(false));
    });
  const connect = async () => {
    const [pem, ca] = await Promise.all([ns.readFile('client', IDENTITY), ns.trust(`class.${name}.crt`)]);
    return dial(cluster, server.status.podIP, 8443, { ca, cert: pem, key: pem });
  };
  const open = await connect();
  expect(await ping(open)).toBe(true);

  await cluster.patch('CredentialClass', name, { spec: { commonName: '{pod}' } });
  await eventually(async () => expect(await ping(await connect())).toBe(false));
  const refusing = await withReason(ns, 'app', 'ClientsRefused');
  expect(healthOf(refusing).message).toMatch(new RegExp(`namespace ${ns.name} are refused.*Fix: add spiffe`));
  await cluster.patch('CredentialClass', name, { spec: { commonName: null } });
  await withReason(ns, 'app', 'CredentialsCurrent');

  expect(await ping(open)).toBe(true);
  const [root] = (await status()).roots;
  await cluster.patch('CredentialClass', name, { metadata: { annotations: { [DISTRUST_ANNOTATION]: root.id } } });
  await eventually(async () => expect(await ping(open)).toBe(false));
  await eventually(async () => expect(await ping(await connect())).toBe(true));
});
