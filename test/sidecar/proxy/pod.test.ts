/** The proxy in the shipped sidecar, with the real webhook and issuer. */
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { CLASSES, PODS } from '../../../kube/resources.ts';
import { eventually, startRig } from '../../support/rig.ts';
import { echo, POD_IP, startApp, startProxyPod } from './support.ts';

test('new connections get each new certificate, and an open one goes on', async () => {
  const { pod, port, dial } = await startProxyPod(await startRig(), { lifetime: '10s' });
  const open = await dial();
  const first = open.getPeerX509Certificate().serialNumber;
  await eventually(async () => {
    const { serialNumber } = (await dial()).getPeerX509Certificate();
    expect(serialNumber).not.toBe(first);
    expect(serialNumber).toBe(pod.certificate().serialNumber);
  });
  expect(await echo(open)).toBe('ping');

  const trust = ['-CAfile', `${pod.directory()}/ca.crt`, '-x509_strict', '-verify_return_error', '-verify_ip', POD_IP];
  const client = promisify(execFile)('openssl', ['s_client', '-connect', `${POD_IP}:${port}`, ...trust]);
  client.child.stdin.end();
  expect((await client).stdout).toContain('Verification: OK');
});

test('SIGTERM closes the port, lets an open connection finish, and then ends the sidecar with 0', async () => {
  const { child, exited, dial } = await startProxyPod(await startRig());
  const open = await dial();
  await echo(open);
  child.kill('SIGTERM');
  await eventually(() => expect(dial().then((client) => client.destroy())).rejects.toThrow('ECONNREFUSED'));
  expect(await echo(open, 'still here')).toBe('still here');
  open.end();
  expect(await exited).toEqual([0, null]);
});

test('after a restart it serves and admits as before, with the issuer down', async () => {
  const rig = await startRig();
  const { child, exited, launch, dial } = await startProxyPod(rig, { 'proxy-clients': 'shop/default' });
  const pem = (await rig.startPod()).read('tls-combined.pem');
  await rig.stop();
  child.kill('SIGKILL');
  await exited;
  launch();
  await eventually(async () => expect(await echo(await dial({ cert: pem, key: pem }))).toBe('ping'));
  expect(await echo(await dial())).toBeUndefined();
});

test('a port that is taken holds the app back, with the reason', async () => {
  const { pod } = await startProxyPod(await startRig(), {}, { tlsPort: await startApp(), wait: false });
  await eventually(async () =>
    expect(await pod.gate([POD_IP], 0)).toMatch(
      /cannot listen on port \d+ of 127.0.0.1: another process has that port/,
    ),
  );
});

test('a rotation on demand needs nothing more from a pod whose app leaves TLS to the proxy', async () => {
  const rig = await startRig();
  const spec = { lifetime: { default: '10s', max: '10s' } };
  rig.putClass('short', spec);
  const { dial, pod } = await startProxyPod(rig, { class: 'short', 'proxy-clients': 'shop/*' });
  const client = await rig.startPod({ annotations: { class: 'short', 'on-trust-change': 'watched' } });
  // A pod holds up a rotation only once its app runs.
  for (const each of rig.cluster.list(PODS)) {
    const running = { name: 'app', state: { running: { startedAt: new Date(Date.now() - 5000) } } };
    const status = {
      ...each.status,
      initContainerStatuses: [{ name: 'podtls', started: true }],
      containerStatuses: [running],
    };
    rig.cluster.put(PODS, { ...each, status });
  }
  const oldIssuer = pod.certificate().issuer;
  const [stored] = rig.cluster.list(CLASSES, { name: 'short' });
  rig.cluster.put(CLASSES, { ...stored, metadata: { ...stored.metadata, annotations: { 'podtls.io/rotate': 'now' } } });

  const answers = new Set();
  await eventually(
    async () => {
      const pem = client.read('tls-combined.pem');
      const socket = await dial({ cert: pem, key: pem }).catch(String);
      answers.add(typeof socket === 'string' ? socket : await echo(socket));
      socket.destroy?.();
      expect([pod.certificate().issuer, client.certificate().issuer]).not.toContain(oldIssuer);
    },
    { timeout: 150_000 },
  );
  expect([...answers]).toEqual(['ping']);
}, 180_000);
