/** An app's side of a reload, and ways to change its files at once. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { systemClock } from '../../../shared/process/clock.ts';
import { createRoot } from '../../../shared/x509/authority.ts';
import { generateKey } from '../../../shared/x509/keys.ts';
import { eventually } from '../../support/rig.ts';

/** Verification dials the pod's IPs, so they must be this machine's. */
export const LOCAL_IPS = ['127.0.0.1'];

/** The wall clock plus an offset, with pauses a tenth as long. */
export function hurriedClock() {
  const clock = {
    offset: 0,
    now: () => Date.now() + clock.offset,
    sleep: (ms, signal?) => systemClock.sleep(ms / 10, signal),
  };
  return clock;
}

export async function listen(server, cleanUp, port = 0) {
  await once(server.listen(port, '127.0.0.1'), 'listening');
  cleanUp(() => void server.close());
  return server.address().port;
}

/** A hook that records its calls, and answers with `status`. A status of 0 drops the connection. */
export async function startHook(cleanUp, onCall = () => undefined) {
  const hook = { status: 200, calls: [], url: '' };
  const server = createServer(({ method, url, socket }, response) => {
    if (hook.status === 0) return socket.destroy();
    hook.calls.push({ method, url, status: hook.status, saw: onCall() });
    response.writeHead(hook.status).end();
  });
  hook.url = `http://127.0.0.1:${await listen(server, cleanUp)}/reload?now=1`;
  return hook;
}

/** A gained name is reissued at once. */
export async function reissue(rig, pod, service) {
  rig.putService(service);
  await eventually(() => {
    if (!pod.certificate().subjectAltName.includes(`DNS:${service}.`)) throw new Error(`${service} is not named yet`);
  });
}

export async function metric(pod, name, result?) {
  const { values } = await pod.registry.getSingleMetric(name).get();
  return values.find(({ labels }) => labels.result === result)?.value;
}

export async function newRoot(name) {
  const validity = { notBefore: Date.now() - 60_000, notAfter: Date.now() + 86_400_000 };
  return createRoot(await generateKey('ecdsa-p256'), name, validity);
}
