// Takes about 25 s.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { defer, eventually, outsideData, sharedCluster } from '../support/index.ts';
import { classFor, hasStarted, namesOf, nodeNames, UNHURRIED, warningOn } from '../support/names.ts';

const crds = outsideData('PODTLS_CRDS');
const CRD = 'podlisteners.listeners.stackable.tech';

function listener(scope: string, ...addresses: string[]) {
  const typeOf = (address: string) => (/^[\d.]+$/.test(address) ? 'IP' : 'Hostname');
  return {
    scope,
    ingressAddresses: addresses.map((address) => ({ address, addressType: typeOf(address), ports: { tls: 9093 } })),
  };
}

test.skipIf(!crds)('a pod waits for its PodListeners object, whose CRD comes after podtls', async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'listeners' });
  await eventually(async () => !(await cluster.exists('CustomResourceDefinition', CRD)));
  const allow = {
    names: ['listener-volume', 'node'],
    dnsPatterns: ['*.{namespace}.example.com'],
    ipRanges: ['192.0.2.0/24'],
  };
  const imitation = JSON.stringify({ listeners: { public: listener('Cluster', '192.0.2.66') } });
  const { metadata } = await ns.createPod({
    name: 'broker',
    labels: { 'listeners.stackable.tech/public': '192.0.2.66', 'listener.stackable.tech/mnt.public': 'public' },
    annotations: {
      'podtls.io/class': await classFor(ns, { allow }),
      'podtls.io/names': 'listener-volume=public',
      'listeners.stackable.tech/podlisteners': imitation,
      'listeners.stackable.tech/listener-name': 'public',
    },
  });
  const name = `pod-${metadata.uid}`;
  await ns.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { spec: imitation } });

  await ns.startPod({ name: 'bystander' });
  expect(await warningOn(ns, 'broker', 'WaitingForListener')).toContain(`no PodListeners object ${name}`);

  await cluster.create(parse(readFileSync(join(`${crds}`, 'podlisteners.yaml'), 'utf8')));
  defer(() => cluster.delete('CustomResourceDefinition', CRD));
  const put = (objectName: string, listeners: object, namespace = ns.name) =>
    eventually(() =>
      cluster.apply({
        apiVersion: 'listeners.stackable.tech/v1alpha1',
        kind: 'PodListeners',
        metadata: { name: objectName, namespace },
        spec: { listeners },
      }),
    );

  // Another pod's object, the right name in another namespace, and an address that the class does not allow.
  const elsewhere = await cluster.namespace({ injection: false });
  await put('pod-broker', { public: listener('Cluster', '192.0.2.67') });
  await put(name, { public: listener('Cluster', '192.0.2.68') }, elsewhere.name);
  await put(name, { public: listener('Cluster', '203.0.113.1') });
  expect(await warningOn(ns, 'broker', 'NameNotAllowed')).toMatch(/203\.0\.113\.1.*spec\.allow\.ipRanges/);
  expect(await hasStarted(ns, 'broker')).toBe(false);

  const addresses = ['192.0.2.20', `kafka.${ns.name}.example.com`, `public.${ns.name}.svc.cluster.local`];
  await put(name, { public: listener('Cluster', ...addresses), other: listener('Cluster', '192.0.2.69') });
  const broker = await ns.ready('broker');
  expect(await namesOf(ns, 'broker')).toEqual(addresses);

  await put(name, { public: { scope: 'Node' } });
  const ofNode = (await nodeNames(cluster, broker)).sort();
  await eventually(async () => expect(await namesOf(ns, 'broker')).toEqual(ofNode), UNHURRIED);
});
