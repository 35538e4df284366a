import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { readPublished, stateOf } from '../../../sidecar/files/record.ts';
import { verifyStrictly } from '../../support/openssl.ts';
import { eventually, POD_IPS, startRig, testClock } from '../../support/rig.ts';

test('the app starts on four files that OpenSSL accepts for each pod IP', async () => {
  const pod = await (await startRig()).startPod();
  for (const ip of POD_IPS)
    expect(verifyStrictly(pod.read('tls.crt'), pod.read('ca.crt'), '-verify_ip', ip)).toContain('OK');
  expect(pod.read('tls.key')).toMatch(/^-----BEGIN PRIVATE KEY-----\n/);
  expect(pod.read('tls-combined.pem')).toBe(pod.read('tls.key') + pod.read('tls.crt'));
  expect(pod.certificate().subject).toBe('CN=shop/default');
});

test("a container that mounts the volume's root sees the same files", async () => {
  const pod = await (await startRig()).startPod();
  for (const path of ['tls.crt', '..data/tls.crt']) {
    expect(readFileSync(join(dirname(pod.directory()), path), 'utf8')).toBe(pod.read('tls.crt'));
  }
});

test('only files that hold a key take the key mode', async () => {
  const pod = await (await startRig()).startPod({ annotations: { 'key-mode': '400' } });
  const mode = (file) => statSync(join(pod.directory(), file)).mode & 0o777;
  expect(['tls.key', 'tls-combined.pem', 'tls.crt', 'ca.crt'].map(mode)).toEqual([0o400, 0o400, 0o444, 0o444]);
});

test('the gate holds, and says why, until the API server has the IPs that the pod sees', async () => {
  const rig = await startRig();
  const pod = await rig.createPod();
  await pod.reportIPs(['10.9.9.9']);
  pod.startSidecar({ podIPs: POD_IPS });
  await rig.clock.advanceUntil(async () => expect(await pod.gate(POD_IPS, 0)).toContain('WaitingForPodIP'));
  await pod.reportIPs([POD_IPS[0]]);
  expect(await pod.gate(POD_IPS, 200)).toContain('not ready');

  await pod.reportIPs(['10.0.0.7', 'FD00:0:0::7']);
  expect(await pod.gate(POD_IPS, 30_000)).toBeUndefined();
  expect(rig.log().filter((line) => line.audit)).toMatchObject([
    { names: expect.arrayContaining(['IP:10.0.0.7', 'IP:fd00::7']) },
  ]);
  expect(rig.events().map(({ reason }) => reason)).toEqual(['WaitingForPodIP']);
});

test('an IP that comes a moment late leaves no Event', async () => {
  const rig = await startRig();
  const pod = await rig.createPod();
  pod.startSidecar({ podIPs: POD_IPS });
  await eventually(async () =>
    expect(await rig.registry.metrics()).toContain('podtls_waiting_pods{reason="WaitingForPodIP"} 1'),
  );
  await pod.reportIPs(POD_IPS);
  expect(await pod.gate(POD_IPS, 30_000)).toBeUndefined();
  expect(rig.events()).toEqual([]);
});

test('old files do not open the gate of a rebuilt sandbox', async () => {
  const pod = await (await startRig()).startPod();
  await pod.stopSidecar();
  const podIPs = ['10.0.0.8', 'fd00::8'];
  pod.startSidecar({ podIPs });
  expect(await pod.gate(podIPs, 200)).toContain('not ready');
  await pod.reportIPs(podIPs);
  expect(await pod.gate(podIPs, 30_000)).toBeUndefined();
  expect(pod.certificate().checkIP('fd00::8')).toBeDefined();
  expect(pod.certificate().checkIP(POD_IPS[0])).toBeUndefined();
});

test("old files that name the pod's IP only under a headless Service do not open it either", async () => {
  const rig = await startRig();
  rig.putService('peers', { clusterIP: 'None' });
  const pod = await rig.startPod({ annotations: { names: 'services' } });
  const named = () => pod.certificate().subjectAltName.match(/[-\w]+(?=\.peers\.shop\.svc\.cluster)/g);
  expect(named()).toEqual(['10-0-0-7', 'fd00--7']);
  await pod.stopSidecar();
  const podIPs = ['10.0.0.8', 'fd00::8'];
  pod.startSidecar({ podIPs });
  expect(await pod.gate(podIPs, 200)).toContain('not ready');
  await pod.reportIPs(podIPs);
  expect(await pod.gate(podIPs, 30_000)).toBeUndefined();
  expect(named()).toEqual(['10-0-0-8', 'fd00--8']);
});

test('old files with no name from an IP open the gate of a rebuilt sandbox, with no issuer', async () => {
  const rig = await startRig();
  rig.putService('web', { clusterIP: '10.96.0.9' });
  const pod = await rig.startPod({ annotations: { names: 'services' } });
  await pod.stopSidecar();
  expect(await pod.gate(['10.0.0.8', 'fd00::8'], 0)).toBeUndefined();
});

test('a restart keeps good files and asks for no new ones', async () => {
  const rig = await startRig();
  const pod = await rig.startPod();
  const before = pod.read('tls.key');
  for (let restarts = 0; restarts < 3; restarts++) {
    await pod.stopSidecar();
    await eventually(async () => expect(await rig.registry.metrics()).toContain('podtls_held_polls 0'));
    pod.startSidecar({ podIPs: POD_IPS });
    await eventually(async () => expect(await rig.registry.metrics()).toContain('podtls_held_polls 1'));
  }
  expect(pod.read('tls.key')).toBe(before);
  expect(rig.log().filter((line) => line.audit)).toHaveLength(1);
});

test('a restart with the issuer down opens the gate on the files that are there', async () => {
  const rig = await startRig();
  const pod = await rig.startPod();
  await pod.stopSidecar();
  await rig.stop();
  pod.startSidecar({ podIPs: POD_IPS });
  expect(await pod.gate(POD_IPS, 0)).toBeUndefined();
});

test('damaged files close the gate, and are replaced', async () => {
  const pod = await (await startRig()).startPod();
  await pod.stopSidecar();
  writeFileSync(join(pod.directory(), 'tls.key'), 'damaged');
  mkdirSync(join(pod.directory(), '..half-written'));
  symlinkSync('..half-written', join(pod.directory(), '..data_tmp'));
  expect(await pod.gate(POD_IPS, 0)).toContain('not ready');
  pod.startSidecar({ podIPs: POD_IPS });
  expect(await pod.gate(POD_IPS, 30_000)).toBeUndefined();
  expect(pod.read('tls.key')).toContain('PRIVATE KEY');
});

test.each(['tls.key', 'system-ca.crt'])('one changed byte in %s closes the gate', async (file) => {
  const pod = await (await startRig()).startPod({ annotations: { 'system-trust': 'true' } });
  await pod.stopSidecar();
  writeFileSync(join(pod.directory(), file), pod.read(file).replace('BEGIN', 'BEGAN'));
  expect(await pod.gate(POD_IPS, 0)).toContain('not ready');
});

test('files whose record has only digests, as earlier sidecars wrote it, open the gate until they are damaged', async () => {
  const pod = await (await startRig()).startPod();
  await pod.stopSidecar();
  const [credential] = pod.config.credentials;
  const state = stateOf(pod.config, credential);
  const { generation, material, podIPs } = readPublished(credential.directory, state);
  const digests = { 'tls.key': createHash('sha256').update(pod.read('tls.key')).digest('base64url') };
  state.write(generation, JSON.stringify({ generation, material, podIPs, digests }));
  expect(await pod.gate(POD_IPS, 0)).toBeUndefined();
  writeFileSync(join(pod.directory(), 'tls.key'), 'damaged');
  expect(await pod.gate(POD_IPS, 0)).toContain('not ready');
});

test('an issuer whose clock is 30 s ahead gives a certificate that is valid at once, and not due', async () => {
  const rig = await startRig({ clock: testClock({ offset: 30_000 }) });
  const pod = await rig.startPod({ annotations: { lifetime: '10s' } });
  expect(verifyStrictly(pod.read('tls.crt'), pod.read('ca.crt'))).toContain('OK');
  await eventually(async () => expect(await rig.registry.metrics()).toContain('podtls_held_polls 1'));
  expect(rig.log().filter((line) => line.audit)).toHaveLength(1);
});

test('a wait that passes at once leaves no Event, also late in a long poll', async () => {
  const rig = await startRig();
  const pod = await rig.createPod({ annotations: { names: 'pod, service=late' } });
  pod.startSidecar({ podIPs: POD_IPS });
  // Past the timeouts for a Service, and within that for an IP.
  expect(await pod.gate(POD_IPS, 2500)).toContain('not ready');
  await pod.reportIPs(POD_IPS);
  await eventually(async () => expect(await rig.registry.metrics()).toContain('reason="WaitingForService"} 1'));
  rig.putService('late');
  expect(await pod.gate(POD_IPS, 30_000)).toBeUndefined();
  expect(rig.events().map(({ reason }) => reason)).not.toContain('WaitingForService');
});
