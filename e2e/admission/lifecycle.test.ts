// Takes about 50 s.
import { X509Certificate } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { editorOf } from '../support/editor.ts';
import { busyboxImage, eventually, pod, restartsOf, service, sharedCluster } from '../support/index.ts';

let cluster;
let ns;

beforeAll(async () => {
  cluster = await sharedCluster();
  ns = await cluster.namespace({ prefix: 'life' });
});

/** Signals the pod's sandbox or sidecar through containerd. */
async function kill(name, what, signal = 'KILL') {
  const { metadata } = await ns.get('Pod', name);
  const label = what === 'sandbox' ? '"io.cri-containerd.kind"==sandbox' : `"io.kubernetes.container.name"==${what}`;
  const filter = `labels."io.kubernetes.pod.uid"==${metadata.uid},labels.${label}`;
  const [id] = (await cluster.exec(['ctr', '-n', 'k8s.io', 'containers', 'ls', '-q', filter])).split('\n');
  await cluster.exec(['ctr', '-n', 'k8s.io', 'tasks', 'kill', '-s', signal, id]);
}

/** Reads as fast as it may, and prints each new serial with its public key, or a mismatch. */
const READER = `
  const fs = require('fs'), { X509Certificate, createPrivateKey } = require('crypto');
  let last;
  setInterval(() => {
    const dir = fs.realpathSync('/var/run/podtls/..data');
    let cert, key;
    try { [cert, key] = ['tls.crt', 'tls.key'].map((file) => fs.readFileSync(dir + '/' + file, 'utf8')); } catch { return; }
    if (cert + key === last) return;
    last = cert + key;
    const leaf = new X509Certificate(cert);
    console.log(JSON.stringify({
      matches: leaf.checkPrivateKey(createPrivateKey(key)),
      key: leaf.publicKey.export({ format: 'jwk' }).x,
      generations: fs.readdirSync('/var/run/podtls').filter((name) => /^\\.\\.\\d/.test(name)).length,
    }));
  }, 5);`;

test.concurrent('with a 15 s lifetime each renewal has a new key, no pair is mismatched, and none piles up', async () => {
  await ns.startPod({ name: 'renew', annotations: { 'podtls.io/lifetime': '15s' }, command: ['node', '-e', READER] });
  const seen = await eventually(
    async () => {
      const lines = (await ns.logs('renew')).trim().split('\n');
      return lines.length >= 4 && lines.map((line) => JSON.parse(line));
    },
    { interval: 1000 },
  );
  expect(seen.every(({ matches }) => matches)).toBe(true);
  expect(new Set(seen.map(({ key }) => key)).size).toBe(seen.length);
  expect(Math.max(...seen.map(({ generations }) => generations))).toBeLessThanOrEqual(2);
  expect(restartsOf(await ns.get('Pod', 'renew'))).toEqual([0, 0]);
});

test.concurrent('a Job completes, and its sidecar exits 0 as PID 1', async () => {
  const image = await cluster.load(busyboxImage());
  const spec = { restartPolicy: 'Never', terminationGracePeriodSeconds: 300 };
  const { metadata, ...template } = pod({ image, command: ['cat', '/var/run/podtls/tls.crt'], spec });
  const job = { template: { metadata: { annotations: metadata.annotations }, spec: template.spec } };
  await ns.create({ apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'job' }, spec: job });
  await eventually(async () => expect((await ns.get('Job', 'job')).status.succeeded).toBe(1));
  const [{ status }] = await ns.list('Pod', { labelSelector: 'job-name=job' });
  expect(status.initContainerStatuses[0].state.terminated.exitCode).toBe(0);
});

test.concurrent('after its sandbox is killed, the app starts on a certificate for its new IPs', async () => {
  await ns.startPod({ name: 'sandbox', command: ['sh', '-c', 'cat /var/run/podtls/tls.crt; exec sleep 86400'] });
  const before = await ns.podIPs('sandbox');
  await kill('sandbox', 'sandbox');
  await eventually(async () => expect((await ns.ready('sandbox')).status.containerStatuses[0].restartCount).toBe(1));
  const after = await ns.podIPs('sandbox');
  expect(after).not.toEqual(before);
  const startedWith = await eventually(async () => new X509Certificate(await ns.logs('sandbox')));
  for (const ip of after) expect(startedWith.checkIP(ip)).toBeDefined();
  for (const ip of before) expect(startedWith.checkIP(ip)).toBeUndefined();
});

test.concurrent('the same holds where only a headless Service names the IP, and explain then shows no old wait', async () => {
  await ns.create(service('peer', 8443, { clusterIP: 'None' }));
  const command = ['sh', '-c', 'cat /var/run/podtls/tls.crt; exec sleep 86400'];
  await ns.startPod({ name: 'peer', command, annotations: { 'podtls.io/names': 'services' } });
  const [before] = await ns.podIPs('peer');
  await kill('peer', 'sandbox');
  await eventually(async () => expect((await ns.ready('peer')).status.containerStatuses[0].restartCount).toBe(1));
  const [after] = await ns.podIPs('peer');
  const startedWith = await eventually(async () => new X509Certificate(await ns.logs('peer')));
  const hasNameOf = (ip) => startedWith.subjectAltName.includes(`DNS:${ip.replaceAll('.', '-')}.peer.`);
  expect([before, after].map(hasNameOf)).toEqual([false, true]);
  const explain = [process.execPath, 'dist/podtls.cjs', 'explain', 'peer', '-n', ns.name];
  expect(await eventually(() => cluster.exec(explain))).not.toContain('WaitingFor');
});

test.concurrent('a killed sidecar comes back on the same files, and the app runs on', async () => {
  await ns.startPod({ name: 'killed' });
  const before = await ns.readFile('killed', '/var/run/podtls/tls.crt');
  await kill('killed', 'podtls');
  await eventually(async () => expect(restartsOf(await ns.ready('killed'))).toEqual([1, 0]));
  await eventually(async () => expect(await ns.logs('killed', 'podtls')).toContain('"kept":true'));
  expect(await ns.readFile('killed', '/var/run/podtls/tls.crt')).toBe(before);
});

// Nothing listens on the pod's own loopback.
const DEAD_DNS = { dnsPolicy: 'None', dnsConfig: { nameservers: ['127.0.0.1'], searches: ['cluster.local'] } };

test.concurrent('with a name server that does not answer, the pod starts and the sidecar exits 0', async () => {
  await ns.startPod({ name: 'no-dns', spec: DEAD_DNS });
  await kill('no-dns', 'podtls', 'TERM');
  await eventually(async () => {
    const [{ state, lastState }] = (await ns.get('Pod', 'no-dns')).status.initContainerStatuses;
    expect((state.terminated ?? lastState.terminated).exitCode).toBe(0);
  });
  await ns.delete('Pod', 'no-dns');
});

/** A pod as the webhook made it, but with an address that is no longer the issuer's. Without the annotation it stays so. */
async function createOutdated(name, spec, { withTrust }) {
  const image = await cluster.load(busyboxImage());
  const admitted = await ns.create(pod({ name, image, spec }), { dryRun: 'All' });
  const variable = admitted.spec.initContainers[0].env.find((each) => each.name === 'PODTLS_CONFIG');
  const config = JSON.parse(variable.value);
  variable.value = JSON.stringify({ ...config, issuer: { ...config.issuer, address: '127.0.0.1' } });
  if (!withTrust) admitted.spec.volumes.find((each) => each.name === 'podtls-issuer').projected.sources.pop();
  await ns.create({ ...admitted, metadata: { name, labels: admitted.metadata.labels } });
}

test.concurrent('past a stale address the sidecar tries DNS and podtls-trust, and an Event names what failed', async () => {
  await createOutdated('by-dns', {}, { withTrust: false });
  await createOutdated('by-trust', DEAD_DNS, { withTrust: true });
  await createOutdated('lost', DEAD_DNS, { withTrust: false });
  await Promise.all([ns.ready('by-dns'), ns.ready('by-trust')]);
  await eventually(async () => {
    expect((await ns.events('lost')).map(({ message }) => message)).toContainEqual(
      expect.stringMatching(
        /issuer at 127.0.0.1 .*DNS lookup of the issuer podtls-issuer.podtls.svc failed .* dnsPolicy/,
      ),
    );
  });
  await ns.delete('Pod', 'lost');
});

test.concurrent('new pods start while podtls-trust is immutable with a stale key, or absent', async () => {
  const spoilt = await cluster.namespace({ prefix: 'spoilt' });
  const editor = await editorOf(spoilt);
  // The quota keeps the issuer from making the ConfigMap again once it is gone.
  const hard = { 'count/configmaps': '1' };
  await spoilt.create({ apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'few' }, spec: { hard } });
  await eventually(async () => (await spoilt.get('ResourceQuota', 'few')).status?.used !== undefined);
  const data = { 'issuer-ca.crt': await spoilt.trust(), 'issuer-address': '127.0.0.1' };
  await editor.patch('ConfigMap', 'podtls-trust', { immutable: true, data });
  await spoilt.startPod({ name: 'stale', spec: { dnsPolicy: 'Default' } });

  await editor.delete('ConfigMap', 'podtls-trust');
  await spoilt.startPod({ name: 'absent' });
  expect(await spoilt.exists('ConfigMap', 'podtls-trust')).toBe(false);
});
