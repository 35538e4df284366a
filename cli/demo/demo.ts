import { readFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { NAMESPACES } from '../../issuer/kube/resources.ts';
import { systemClock } from '../../shared/clock.ts';
import { INJECT_ANNOTATION, INJECTION_ENABLED, INJECTION_LABEL } from '../../shared/contract.ts';
import { admitPod } from './admission.ts';
import { fetchVerified, readPair, startApp } from './app.ts';
import { LocalPod } from './local-pod.ts';
import { LOOPBACK, startLocalPodtls } from './local-podtls.ts';
import { until } from './until.ts';

const POD = {
  metadata: {
    namespace: 'demo',
    name: 'web',
    annotations: { [INJECT_ANNOTATION]: 'true', 'podtls.io/lifetime': '10s' },
  },
  spec: { nodeName: 'demo-node', containers: [{ name: 'app', image: 'web' }] },
};

export async function runDemo(say: (line: string) => void): Promise<void> {
  say('The real webhook, issuer and sidecar, on loopback. The cluster is a stand-in, in memory.');
  const podtls = await startLocalPodtls();
  podtls.cluster.put(NAMESPACES, { metadata: { name: 'demo', labels: { [INJECTION_LABEL]: INJECTION_ENABLED } } });
  const pod = await LocalPod.create(podtls, await admitPod(podtls, POD));
  try {
    say('The webhook added the sidecar. The API server has no IP for the pod yet, so the app waits.');
    pod.startSidecar({ podIPs: [LOOPBACK] });
    await systemClock.sleep(1000);
    await pod.reportIPs([LOOPBACK]);
    const reason = await pod.gate([LOOPBACK], 10_000);
    if (reason) throw new Error(reason);

    const first = readPair(pod.directory());
    const app = (await startApp(LOOPBACK, first)).unref();
    const url = `https://${LOOPBACK}:${(app.address() as AddressInfo).port}/`;
    const show = async (): Promise<void> => {
      const served = await fetchVerified(url, readFileSync(join(pod.directory(), 'ca.crt'), 'utf8'));
      say(`${url} verified: serial ${served?.serialNumber}, names ${served?.subjectAltName}`);
    };
    await show();
    say('Waiting for a renewal.');
    app.setSecureContext(
      await until('a renewal', () => [readPair(pod.directory())].find(({ cert }) => cert !== first.cert)),
    );
    await show();
  } finally {
    await pod.remove();
    await podtls.stop();
  }
}
