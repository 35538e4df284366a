// Takes about 40 s.
/** Provokes each row about pods on the troubleshooting page, and finds the words that the row quotes. */
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { parse, stringify } from 'yaml';
import { expectQuoted, troubleshootingRows } from '../../test/support/manual-samples.ts';
import { startRig, testClock } from '../../test/support/rig.ts';
import {
  busyboxImage,
  type Cluster,
  defer,
  deployment,
  eventually,
  type Namespace,
  PODTLS_NAMESPACE,
  pod,
  podtlsImage,
  service,
  sharedCluster,
} from '../support/index.ts';
import { installedCommand } from '../support/installed-command.ts';
import { stepsOf } from '../support/manual-steps.ts';
import { healthOf } from '../support/verdict.ts';

vi.setConfig({ maxConcurrency: 16 });

/** Brings a fault about, and gives a function that looks at what the user would see. */
type Provoke = () => Promise<() => Promise<string>>;

const KEY = '/var/run/podtls/tls.key';
const READS_ONCE = `const pair = fs.readFileSync('/var/run/podtls/tls-combined.pem');
https.createServer({ key: pair, cert: pair }).listen(8443, () => console.log('started'));`;
const IDLES = 'echo started; sleep 86400';
const SLOWLY = { interval: 1500, timeout: 150_000 };

let cluster: Cluster;
let shop: Namespace;
let unlabelled: Namespace;
let image: string;
let env: Record<string, string>;

beforeAll(async () => {
  cluster = await sharedCluster();
  [shop, unlabelled] = await Promise.all([
    cluster.namespace({ prefix: 'shop' }),
    cluster.namespace({ injection: false }),
  ]);
  image = await cluster.load(busyboxImage());
  env = installedCommand();
  await shop.createPod({ name: 'web', annotations: { 'podtls.io/names': 'service=web' } });
});

async function podtls(args: string[], input?: string): Promise<string> {
  const { stdout, stderr } = await cluster.attempt(['podtls', ...args], { env, input });
  return stdout + stderr;
}

const refusalOf = (ns: Namespace, annotations = {}) =>
  ns.create(pod({ image, annotations }), { dryRun: 'All' }).then(() => 'admitted', String);

const eventsOf = async (ns: Namespace, name: string) =>
  (await ns.events(name)).map(({ message }) => message).join('\n');

/** A pod whose sidecar looks for the issuer in `namespace`. No webhook tells it the issuer's address or roots. */
async function injectByHand(name: string, namespace: string, sidecarImage?: string): Promise<void> {
  const flags = ['--podtls-namespace', namespace, '--image', sidecarImage ?? (await cluster.load(podtlsImage()))];
  const input = stringify(pod({ name, image }));
  await unlabelled.create(parse(await cluster.exec(['podtls', 'inject', '-f', '-', ...flags], { env, input })));
}

const wrongAnnotation: Provoke = async () => () => refusalOf(shop, { 'podtls.io/lifetime': 'soon' });

/** Other tests need the webhook, so a copy of its registration leads one namespace to a Service with no pods. */
const webhookDown: Provoke = async () => {
  const ns = await cluster.namespace({ injection: false });
  await ns.create(service('podtls-webhook', 443));
  const { apiVersion, kind, webhooks } = await cluster.get('MutatingWebhookConfiguration', 'podtls');
  for (const webhook of webhooks) {
    webhook.clientConfig.service.namespace = ns.name;
    webhook.namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': ns.name } };
  }
  await cluster.create({ apiVersion, kind, metadata: { name: ns.name }, webhooks });
  defer(() => cluster.delete(kind, ns.name));
  return () => refusalOf(ns);
};

const noLabel: Provoke = async () => {
  await unlabelled.createPod({ name: 'no-label' });
  return () => podtls(['explain', 'no-label', '-n', unlabelled.name]);
};

const annotationOnDeployment: Provoke = async () => {
  const misplaced = deployment(pod({ name: 'misplaced', image, inject: false }), 0);
  misplaced.metadata.annotations = { 'podtls.io/inject': 'true' };
  await shop.create(misplaced);
  return () => podtls(['explain', 'deploy/misplaced', '-n', shop.name]);
};

const imageMissing: Provoke = async () => {
  await injectByHand('no-image', PODTLS_NAMESPACE, '127.0.0.1:1/podtls:missing');
  return () => unlabelled.kubectl('get', 'pod', 'no-image');
};

const serviceMissing: Provoke = async () => () => eventsOf(shop, 'web');

const noIssuerReady: Provoke = async () => {
  await unlabelled.create(service('podtls-issuer', 9404));
  await injectByHand('no-issuer', unlabelled.name);
  return () => eventsOf(unlabelled, 'no-issuer');
};

const issuerNotInDns: Provoke = async () => {
  await injectByHand('no-dns', 'no-such-namespace');
  return () => eventsOf(unlabelled, 'no-dns');
};

const issuerNotTrusted: Provoke = async () => {
  await injectByHand('no-root', PODTLS_NAMESPACE);
  return () => eventsOf(unlabelled, 'no-root');
};

/** The test cluster's nodes share one clock, so this sidecar runs on loopback. */
const clockBehind: Provoke = async () => {
  const rig = await startRig({}, defer);
  const podIPs = ['10.0.0.7'];
  const late = await rig.startPod({ podIPs, wait: false, sidecar: { clock: testClock({ offset: -3_600_000 }) } });
  return () => late.gate(podIPs, 0);
};

const keyOfAnotherUser: Provoke = async () => {
  await shop.startPod({ name: 'other-user', annotations: { 'podtls.io/run-as-user': '1001' } });
  return () => shop.readFile('other-user', KEY).then(() => 'readable', String);
};

/** Renews once the app has read its files. podtls replaces no bare pod. */
const unhealthyApp =
  (name: string, command: string[], annotations = {}): Provoke =>
  async () => {
    await shop.startPod({ name, command, annotations: { 'podtls.io/verify-grace': '2s', ...annotations } });
    await eventually(async () => expect(await shop.logs(name)).toContain('started'));
    await shop.kubectl('annotate', 'pod', name, 'podtls.io/renew=now');
    return async () => {
      await eventually(async () => healthOf(await shop.get('Pod', name))?.status === 'False');
      return podtls(['list', '--unhealthy', '-n', shop.name, '-l', `app=${name}`]);
    };
  };

/** In the order of each table's rows. */
const FAULTS: Record<string, Provoke[]> = {
  'The pod is not created, or has no sidecar': [wrongAnnotation, webhookDown, noLabel, annotationOnDeployment],
  'The pod stays in Init': [imageMissing, serviceMissing, noIssuerReady, issuerNotInDns, issuerNotTrusted, clockBehind],
  'The app cannot read its key': [keyOfAnotherUser],
  'The app keeps an old certificate': [
    unhealthyApp('wrong-hook', ['sh', '-c', IDLES], { 'podtls.io/reload': 'http://127.0.0.1:8080/reload' }),
    unhealthyApp('serves-old', ['node', '-e', READS_ONCE], { 'podtls.io/verify-port': '8443' }),
    unhealthyApp('reads-once', ['sh', '-c', `cat ${KEY} > /dev/null; ${IDLES}`]),
  ],
};

describe.concurrent.each(Object.entries(FAULTS))('%s', (heading, faults) => {
  const quotations = troubleshootingRows(heading).map(([quotation]) => quotation);

  test('each row has a fault that provokes it', () => expect(quotations).toHaveLength(faults.length));

  test.each(faults.map((provoke, row) => [quotations[row], provoke] as const))('%s', async (quotation, provoke) => {
    const look = await provoke();
    await eventually(async () => expectQuoted(quotation, await look()), SLOWLY);
  });
});

test.concurrent('explain prints the sample for a pod whose Service is missing', async () => {
  const [{ script, output }] = stepsOf('guides/troubleshooting');
  await eventually(async () => {
    const { code, stdout } = await cluster.attempt(['bash', '-c', script.replace('shop', shop.name)], { env });
    const [report, events] = stdout.replaceAll(shop.name, 'shop').split('\nEvents\n');
    expect(report).toBe(output);
    expect(events).toContain('WaitingForService');
    expect(code).toBe(1);
  }, SLOWLY);
});
