/** A Service is stood in for by a TCP relay. A frozen replica is one whose connections stay open and carry nothing. */
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { timeoutsFor } from '../../../sidecar/renewal/schedule.ts';
import { eventually, POD_IPS, startRig } from '../../support/rig.ts';

async function podBehindService(annotations, cleanUp, frozenAtFirst = 0) {
  const rig = await startRig({}, cleanUp);
  const open = new Set();
  const service = {
    accepted: 0,
    /** So many of the next connections go to the frozen replica. */
    toFrozen: frozenAtFirst,
    openCount: () => open.size,
    freeze(next) {
      service.toFrozen = next;
      for (const { socket, upstream } of open) {
        socket.unpipe().resume();
        upstream?.unpipe();
      }
    },
  };
  const server = createServer((socket) => {
    service.accepted++;
    const upstream = service.toFrozen-- > 0 ? undefined : connect(rig.issuerPort, '127.0.0.1').on('error', () => {});
    const pair = { socket, upstream };
    open.add(pair);
    socket.on('error', () => {}).on('close', () => open.delete(pair) && upstream?.destroy());
    if (upstream) socket.pipe(upstream).pipe(socket);
    else socket.resume();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  cleanUp(() => server.close());

  const pod = await rig.createPod({ annotations });
  const warnings = [];
  pod.config.issuer.port = server.address().port;
  await pod.reportIPs(POD_IPS);
  pod.startSidecar({ podIPs: POD_IPS, log: { info() {}, warn: (_fields, message) => warnings.push(message) } });
  expect(await pod.gate(POD_IPS, 30_000)).toBeUndefined();
  return { rig, pod, service, warnings };
}

test.concurrent('a 10 s certificate is renewed although its replica freezes', async ({ onTestFinished }) => {
  const { pod, service, warnings } = await podBehindService({ lifetime: '10s' }, onTestFinished);
  const first = pod.certificate().serialNumber;
  service.freeze(4);
  await eventually(() => expect(pod.certificate().serialNumber).not.toBe(first));
  expect(new Set(warnings)).toEqual(new Set(['leaving a replica']));
  expect(await pod.registry.metrics()).toMatch(/podtls_renewals_total\{.*"failure"\} 0/);
  await eventually(() => expect(service.openCount()).toBe(1));
});

test.concurrent('a pod hears of a new name long before its frozen poll would end', async ({ onTestFinished }) => {
  const { rig, pod, service } = await podBehindService({}, onTestFinished);
  service.freeze(2);
  rig.putService('late');
  await eventually(() => expect(pod.certificate().subjectAltName).toContain('late.shop.svc'));
});

test.concurrent('a new pod gets past a frozen replica with no failure', async ({ onTestFinished }) => {
  const { warnings } = await podBehindService({}, onTestFinished, 2);
  expect(warnings).toEqual([]);
});

test.concurrent('a quiet replica keeps its connection', async ({ onTestFinished }) => {
  const { service, warnings } = await podBehindService({ lifetime: '60s' }, onTestFinished);
  const { accepted } = service;
  await sleep(8000);
  expect([service.accepted, warnings]).toEqual([accepted, []]);
});

const holding = (notAfter) => ({ pairs: [{ receivedAt: 0, notAfter, renewAt: (notAfter * 2) / 3 }] });
const NONE = { count: 0, silence: false };

test.each([10, 15, 60, 600, 86_400])(
  'at a lifetime of %i s, leaving takes under two thirds of the margin',
  (seconds) => {
    const { silenceMs, hedgeMs } = timeoutsFor(holding(seconds * 1000), 0, NONE);
    expect(silenceMs + 11 * hedgeMs).toBeLessThan((((seconds * 1000) / 3) * 2) / 3);
  },
);

test('pods with time to spare add no handshakes to an outage', () => {
  const hedgeMs = (failures) => timeoutsFor(holding(86_400_000), 0, failures).hedgeMs;
  expect(hedgeMs({ count: 1, silence: true })).toBeDefined();
  expect(hedgeMs({ count: 1, silence: false })).toBeUndefined();
  expect(hedgeMs({ count: 4, silence: true })).toBeUndefined();
});
