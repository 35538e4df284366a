/** `podtls demo`: one pod's life, told as it happens. */
import { readdirSync, readFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { NAMESPACES, SERVICES } from '../../kube/resources.ts';
import { eventually } from '../../rig/eventually.ts';
import type { LocalPod } from '../../rig/local-pod.ts';
import { installedCluster, LOOPBACK } from '../../rig/local-podtls.ts';
import { INJECT_ANNOTATION, INJECTION_ENABLED, INJECTION_LABEL } from '../../shared/contract/names.ts';
import { systemClock } from '../../shared/process/clock.ts';
import { readServingPair } from '../../webhook/server/serving-certificate.ts';
import { EXIT, type Outcome } from '../outcome.ts';
import { fetchVerified, startApp } from './app.ts';
import { namesIn, type Say, STAND_IN_NOTE, withLocalPodtls } from './session.ts';

type Tell = (headline: string, ...details: string[]) => void;

const WEB = { namespace: 'demo', name: 'web', labels: { app: 'web' } };
const ANNOTATIONS = { [INJECT_ANNOTATION]: 'true', 'podtls.io/lifetime': '10s' };
const POD = {
  metadata: { ...WEB, annotations: ANNOTATIONS },
  spec: { nodeName: 'demo-node', containers: [{ name: 'app', image: 'web' }] },
};
const IPS = [LOOPBACK];

export function runDemo(say: Say, signal: AbortSignal): Promise<Outcome> {
  say(STAND_IN_NOTE);
  let step = 0;
  const tell: Tell = (headline, ...details) => say([`\n${++step}. ${headline}`, ...details].join('\n     '));
  const cluster = installedCluster();
  cluster.put(NAMESPACES, { metadata: { name: WEB.namespace, labels: { [INJECTION_LABEL]: INJECTION_ENABLED } } });
  cluster.put(SERVICES, { metadata: WEB, spec: { selector: WEB.labels } });

  return withLocalPodtls({ cluster }, signal, async (createPod) => {
    tell(
      `The pod demo/web is created behind a Service, in a namespace labelled ${INJECTION_LABEL}=${INJECTION_ENABLED}.`,
      ...Object.entries(ANNOTATIONS).map(([key, value]) => `${key}: "${value}"`),
    );
    const pod = await createPod(POD);
    const mount = pod.pod.spec?.containers[0]?.volumeMounts?.[0]?.mountPath;
    tell(`The webhook adds the sidecar, and mounts a memory volume in the app at ${mount}.`);
    await startLate(pod, tell);
    await serveAndRenew(pod, tell);
    say('\nTo see what your own pods would get: podtls demo -f FILE');
    return { exitCode: EXIT.ok };
  });
}

async function startLate(pod: LocalPod, tell: Tell): Promise<void> {
  pod.startSidecar({ podIPs: IPS });
  if (!(await pod.gate(IPS, 500))) throw new Error('the gate opened before the pod had an IP');
  tell("The sidecar starts. The API server does not know the pod's IP yet, so the app is held back.");
  await systemClock.sleep(500);
  await pod.reportIPs(IPS);
  const reason = await pod.gate(IPS, 30_000);
  if (reason) throw new Error(reason);
  const files = readdirSync(pod.directory()).filter((name) => !name.startsWith('.'));
  tell(
    `The IP arrives: ${LOOPBACK}. The sidecar makes a key, and the issuer signs for it.`,
    `files   ${files.join(', ')}`,
  );
}

async function serveAndRenew(pod: LocalPod, tell: Tell): Promise<void> {
  let pair = readServingPair(pod.directory());
  const app = await startApp(LOOPBACK, pair);
  try {
    const url = `https://${LOOPBACK}:${(app.address() as AddressInfo).port}/`;
    const fetchOnce = () => fetchVerified(url, readFileSync(join(pod.directory(), 'ca.crt'), 'utf8'));
    const first = await fetchOnce();
    tell(
      `An HTTPS app starts on the files. A client fetches ${url} by IP, and verifies it against ca.crt.`,
      `names   ${namesIn(first).join(', ')}`,
      `serial  ${first.serialNumber}`,
    );

    tell('The certificate lives ten seconds here, and a day by default. Waiting for its renewal...');
    const { cert } = pair;
    pair = await eventually(() => {
      const next = readServingPair(pod.directory());
      if (next.cert === cert) throw new Error('the certificate was not renewed');
      return next;
    });
    app.setSecureContext(pair);
    const second = await fetchOnce();
    tell(
      'The sidecar has swapped in a new key and certificate, and the app serves them without a restart.',
      `serial  ${second.serialNumber}`,
    );
  } finally {
    app.close();
  }
}
