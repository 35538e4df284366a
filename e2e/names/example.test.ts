// Takes about 25 s.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { eventually, handshake, type Manifest, type Namespace, nodeImage, sharedCluster } from '../support/index.ts';
import { classFor, nodeNames, parseNames, podNames, serviceNames } from '../support/names.ts';
import { ROOT } from '../support/settings.ts';

const BROKERS = ['kafka-0', 'kafka-1', 'kafka-2'];
let ns: Namespace;
let ca: string;

function example(file: string): Manifest[] {
  const text = readFileSync(join(ROOT, 'examples/kafka-addresses', file), 'utf8');
  return parseAllDocuments(text).map((document) => document.toJS());
}

/** What the broker logged each time that its files changed. */
async function loads(broker: string) {
  const lines = (await ns.logs(broker, 'broker')).trim().split('\n');
  return lines.map((line) => ({ at: Date.parse(line.slice(0, 24)), names: parseNames(line.slice(25)) }));
}

async function ownNames(broker: string) {
  const pod = await ns.get('Pod', broker);
  const services = await Promise.all(['kafka', 'kafka-bootstrap', `${broker}-ext`].map((s) => ns.get('Service', s)));
  return [...podNames(pod), ...services.flatMap(serviceNames), ...(await nodeNames(ns.cluster, pod))];
}

function setIngress(...ingress: object[]) {
  return ns.patch('Service', 'kafka-bootstrap/status', { status: { loadBalancer: { ingress } } });
}

beforeAll(async () => {
  const cluster = await sharedCluster();
  const [namespace, credentialClass] = example('class.yaml');
  ns = await cluster.namespace({ prefix: 'kafka', labels: namespace.metadata.labels });
  ca = await ns.trust(`class.${await classFor(ns, credentialClass.spec, credentialClass.metadata.name)}.crt`);
  const [statefulSet, ...services] = example('kafka.yaml');
  statefulSet.spec.template.spec.containers[0].image = await cluster.load(nodeImage());
  for (const object of [statefulSet, ...services])
    await ns.create({ ...object, metadata: { ...object.metadata, namespace: ns.name } });
  for (const broker of BROKERS) await ns.ready(broker);
});

test('each broker serves exactly its own names, on its NodePort and on its pod IP', async () => {
  for (const broker of BROKERS) {
    const [{ status }, { spec }] = [await ns.get('Pod', broker), await ns.get('Service', `${broker}-ext`)];
    const expected = (await ownNames(broker)).sort();
    const served = await eventually(async () => {
      const certificate = await handshake(ns.cluster, { host: status.hostIP, port: spec.ports[0].nodePort, ca });
      expect(parseNames(certificate.subjectAltName)).toEqual(expected);
      return certificate;
    });
    const direct = await handshake(ns.cluster, { host: status.podIP, port: 9093, ca });
    expect(direct.serialNumber).toBe(served.serialNumber);
  }
});

test('a load balancer address set after the start reaches the files, a day before their renewal', async () => {
  const hostname = `bootstrap.${ns.name}.apps.example.com`;
  const delays: number[] = [];
  for (const ip of ['192.0.2.10', '192.0.2.11', '192.0.2.12']) {
    const sent = Date.now();
    await setIngress({ ip, hostname });
    for (const broker of BROKERS) {
      const load = await eventually(async () => {
        const found = (await loads(broker)).find(({ names }) => names.includes(ip));
        if (!found) throw new Error(`${broker} does not have ${ip}`);
        return found;
      });
      expect(load.names).toEqual([...(await ownNames(broker)), ip, hostname].sort());
      delays.push(load.at - sent);
    }
  }
  delays.sort((a, b) => a - b);
  console.log(`from the status patch to the app reading the file: median ${delays[4]} ms, of ${delays.join(', ')}`);

  const host = `kafka-bootstrap.${ns.name}.svc`;
  for (const verify of ['192.0.2.12', hostname])
    await eventually(() => handshake(ns.cluster, { host, port: 9093, ca, verify }));
});
