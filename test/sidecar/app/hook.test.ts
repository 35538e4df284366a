import { createServer } from 'node:https';
import { expect, test } from 'vitest';
import { CONFIG_MAPS } from '../../../kube/resources.ts';
import { eventually, POD_IPS, startRig } from '../../support/rig.ts';
import { hurriedClock, listen, metric, newRoot, reissue, startHook } from './app.ts';

const RELOADS = 'podtls_reloads_total';

async function start(cleanUp, annotations = {}) {
  const rig = await startRig({}, cleanUp);
  const hook = await startHook(cleanUp, () => pod.read(annotations['trust-only'] ? 'ca.crt' : 'tls.crt'));
  const sidecar = { clock: hurriedClock() };
  const pod = await rig.startPod({ annotations: { reload: hook.url, ...annotations }, sidecar });
  const restart = async (podIPs = POD_IPS) => {
    await pod.stopSidecar();
    pod.startSidecar({ podIPs, ...sidecar });
  };
  const told = (times) => eventually(async () => expect(await metric(pod, RELOADS, 'success')).toBe(times));
  return { rig, hook, pod, restart, told };
}

test.concurrent('the hook is called after the swap, and not for the first certificate', async (t) => {
  const { rig, hook, pod, told } = await start(t.onTestFinished);
  await reissue(rig, pod, 'a');
  await told(1);
  expect(hook.calls).toEqual([{ method: 'POST', url: '/reload?now=1', status: 200, saw: pod.read('tls.crt') }]);
});

test.concurrent.for([0, 302, 404, 500])('a hook that fails with %i is retried and counted', async (status, t) => {
  const { rig, hook, pod, told } = await start(t.onTestFinished);
  hook.status = status;
  await reissue(rig, pod, 'a');
  await eventually(async () => expect(await metric(pod, RELOADS, 'failure')).toBeGreaterThanOrEqual(3));
  expect(await metric(pod, RELOADS, 'success')).toBe(0);
  hook.status = 204;
  await told(1);
});

test.concurrent.for([{}, { 'trust-only': 'true' }])(
  'a change of trust alone calls the hook, with %o',
  async (extra, t) => {
    const { rig, hook, pod, told } = await start(t.onTestFinished, extra);
    const root = await newRoot('partner');
    const leaf = extra['trust-only'] ? undefined : pod.read('tls.crt');
    rig.cluster.put(CONFIG_MAPS, { metadata: { namespace: rig.namespace, name: 'partner' }, data: { 'ca.crt': root } });
    rig.putClass('default', { additionalTrust: [{ configMapName: 'partner', key: 'ca.crt' }] });
    await told(1);
    expect(pod.read('ca.crt')).toContain(root);
    expect(hook.calls).toMatchObject([{ saw: leaf ?? pod.read('ca.crt') }]);
  },
);

test.concurrent('a notice survives a restart of the sidecar, and a delivered one is not repeated', async (t) => {
  const { rig, hook, pod, restart, told } = await start(t.onTestFinished);
  hook.status = 0;
  await reissue(rig, pod, 'a');
  const pending = pod.read('tls.crt');
  await restart();
  hook.status = 200;
  await told(1);
  // The stopped sidecar's last try may have been on its way, so there can be two calls.
  expect(hook.calls.splice(0).at(-1).saw).toBe(pending);

  await restart();
  await reissue(rig, pod, 'b');
  await told(1);
  expect(hook.calls.map(({ saw }) => saw)).toEqual([pod.read('tls.crt')]);
});

test.concurrent('in a rebuilt sandbox the app has yet to start, and gets no notice', async (t) => {
  const { rig, hook, pod, restart, told } = await start(t.onTestFinished);
  await pod.reportIPs(['10.0.0.8']);
  await restart(['10.0.0.8']);
  expect(await pod.gate(['10.0.0.8'], 30_000)).toBeUndefined();
  await reissue(rig, pod, 'a');
  await told(1);
  expect(hook.calls).toMatchObject([{ saw: pod.read('tls.crt') }]);
});

test.concurrent("an HTTPS hook that demands a client certificate gets the pod's own", async (t) => {
  const rig = await startRig({}, t.onTestFinished);
  const callers = [];
  const server = createServer({ requestCert: true }, ({ socket }, response) => {
    callers.push(socket.getPeerCertificate().serialNumber);
    response.end();
  });
  const port = await listen(server, t.onTestFinished);
  const pod = await rig.startPod({ annotations: { reload: `https://localhost:${port}/` } });
  server.setSecureContext({ cert: pod.read('tls.crt'), key: pod.read('tls.key'), ca: pod.read('ca.crt') });
  await reissue(rig, pod, 'a');
  await eventually(() => expect(callers).toEqual([pod.certificate().serialNumber]));
});
