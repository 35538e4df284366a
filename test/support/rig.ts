/** The real webhook, issuer and sidecar on loopback, cleaned up when the test ends. */
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { CLASSES, CONFIG_MAPS, EVENTS, NAMESPACES, SERVICES } from '../../kube/resources.ts';
import { admitPod } from '../../rig/admission.ts';
import { eventually } from '../../rig/eventually.ts';
import { LocalPod } from '../../rig/local-pod.ts';
import { LOOPBACK, type LocalOptions, startLocalPodtls } from '../../rig/local-podtls.ts';
import { testClock } from './clock.ts';

export const NAMESPACE = 'shop';
export const POD_IPS = ['10.0.0.7', 'fd00::7'];

export { eventually, testClock };

/** In a concurrent test, pass the `onTestFinished` of its context as `cleanUp`. */
export async function startRig(options: LocalOptions = {}, cleanUp = onTestFinished) {
  const lines = [];
  const { clock = testClock() } = options;
  const podtls = await startLocalPodtls({ log: (line) => lines.push(line), ...options, clock });
  cleanUp(() => podtls.stop());
  const { cluster } = podtls;

  const rig = {
    ...podtls,
    /** The issuer's and the webhook's. A sidecar has the real clock, unless it gets `sidecar: { clock }`. */
    clock,
    /** The issuer's log so far. */
    log: () => lines.map((line) => JSON.parse(line)),
    events: (podName = 'web') => cluster.list(EVENTS).filter((event) => event.involvedObject.name === podName),

    putNamespace: (name, labels = {}) =>
      cluster.put(NAMESPACES, { metadata: { name, labels: { 'podtls.io/injection': 'enabled', ...labels } } }),
    putClass: (name, spec = {}, metadata = {}) =>
      cluster.put(CLASSES, {
        metadata: { name, ...metadata },
        spec: { namespaceSelector: {}, source: { managedCA: {} }, ...spec },
      }),
    /** By default it selects the pod `web`. */
    putService: (name, spec = {}, status = {}) =>
      cluster.put(SERVICES, {
        metadata: { namespace: NAMESPACE, name },
        spec: { selector: { app: 'web' }, ...spec },
        status,
      }),

    /** An admitted pod with no IP and no running sidecar. A key without "/" in `annotations` gets `podtls.io/`. */
    async createPod({ name = 'web', namespace = NAMESPACE, annotations = {}, labels = {}, spec = {} } = {}) {
      const prefixed = Object.entries({ inject: 'true', ...annotations }).map(([key, value]) => [
        key.includes('/') ? key : `podtls.io/${key}`,
        value,
      ]);
      const metadata = { name, namespace, labels: { app: name, ...labels }, annotations: Object.fromEntries(prefixed) };
      const manifest = { metadata, spec: { nodeName: 'node-1', containers: [{ name: 'app', image: 'app' }], ...spec } };
      const pod = await LocalPod.create(podtls, await admitPod(podtls, manifest));
      cleanUp(() => pod.remove());
      const read = (file, credential?) => readFileSync(join(pod.directory(credential), file), 'utf8');
      return Object.assign(pod, {
        read,
        certificate: (credential?) => new X509Certificate(read('tls.crt', credential)),
      });
    },

    /** The same, with its IPs and a running sidecar. Resolves when the app could start, unless `wait` is false. */
    async startPod({ podIPs = POD_IPS, wait = true, sidecar = {}, ...manifest } = {}) {
      const pod = await rig.createPod(manifest);
      await pod.reportIPs(podIPs);
      pod.startSidecar({ podIPs, ...sidecar });
      const reason = wait && (await pod.gate(podIPs, 30_000));
      if (reason) throw new Error(reason);
      return pod;
    },

    /** Calls the issuer as a hand-written sidecar would. `caller` is a pod, a token, or undefined for none. */
    async call(route, caller, body, headers = {}) {
      const token = caller?.config ? readFileSync(caller.config.issuer.tokenFile, 'utf8') : caller;
      const ca = await eventually(() => cluster.list(CONFIG_MAPS, { name: 'podtls-trust' })[0].data['issuer-ca.crt']);
      const target = {
        host: LOOPBACK,
        port: podtls.issuerPort,
        servername: `podtls-issuer.${podtls.namespace}.svc`,
        ca,
      };
      const sent = {
        'content-type': 'application/json',
        ...(token && { authorization: `Bearer ${token}` }),
        ...headers,
      };
      const response = await new Promise((resolve, reject) =>
        request({ ...target, path: route, method: 'POST', headers: sent, agent: false }, resolve)
          .on('error', reject)
          .end(typeof body === 'string' ? body : JSON.stringify(body)),
      );
      const answer = await text(response);
      return { status: response.statusCode, headers: response.headers, body: answer ? JSON.parse(answer) : undefined };
    },
  };
  rig.putNamespace(NAMESPACE);
  return rig;
}
