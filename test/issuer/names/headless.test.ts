import { expect, test } from 'vitest';
import { principalNames } from '../../../issuer/names/principals.ts';
import { parseNameEntries } from '../../../shared/annotations/name-entry.ts';
import { startRig } from '../../support/rig.ts';
import { contextOf, podWith, resolve, serviceWith } from './world.ts';

const HEADLESS = { clusterIP: 'None', clusterIPs: ['None'] };
const svc = (name) => [`${name}.shop.svc`, `${name}.shop.svc.cluster.local`];
const dualStack = podWith({ ips: ['10.0.0.7', 'fd00::7'] });
const member = (subdomain) => podWith({ spec: { hostname: 'web-0', subdomain } });

test.each([
  ['both families', dualStack, {}, ['10-0-0-7', 'fd00--7']],
  ["only the Service's family", dualStack, { ipFamilies: ['IPv6'] }, ['fd00--7']],
  ['an address that ends in "::"', podWith({ ips: ['fd00:1::'] }), {}, ['fd00-1--0']],
  ['the hostname of a member of its subdomain', member('peers'), {}, ['web-0']],
  ['the IP of a member of another subdomain', member('other'), {}, ['10-0-0-7']],
  ['the IP of a pod with a subdomain alone', podWith({ spec: { subdomain: 'peers' } }), {}, ['10-0-0-7']],
])('a headless Service names %s', (_, pod, spec, labels) => {
  const world = { pod, services: [serviceWith('peers', { ...HEADLESS, ...spec })] };
  const expected = [...svc('peers'), ...labels.flatMap((label) => svc(`${label}.peers`))];
  expect(resolve('services', world).names).toEqual(expected);
  expect(resolve('service=peers', world).names).toEqual(expected);
});

test('a Service that has a cluster IP, or does not select the pod, has no record for it', () => {
  const services = [
    serviceWith('front', { clusterIP: '10.96.0.1', clusterIPs: ['10.96.0.1'] }),
    serviceWith('peers', { ...HEADLESS, selector: { app: 'other' } }),
  ];
  expect(resolve('services, service=peers', { services }).names.sort()).toEqual(
    ['10.96.0.1', ...svc('front'), ...svc('peers')].sort(),
  );
});

test('they add no Kerberos principal, and take none away', () => {
  const services = [serviceWith('peers', HEADLESS), serviceWith('more', HEADLESS)];
  const principals = (entries) =>
    principalNames({
      ...contextOf({ pod: member('peers'), services }),
      entries: parseNameEntries(entries),
      problems: [],
    }).sort();
  expect(principals('services')).toEqual([...svc('more'), ...svc('peers')]);
  expect(principals('services, pod')).toEqual([...svc('more'), ...svc('peers'), ...svc('web-0.peers')]);
});

test('a pod that fits the limit without them starts, and loses only them', () => {
  const services = Array.from({ length: 100 }, (_, index) => serviceWith(`s${index}`, HEADLESS));
  const { names, leftOut } = resolve('pod, services', { services });
  expect(names).toHaveLength(256);
  expect(names).toEqual(
    expect.arrayContaining(['10.0.0.7', ...services.flatMap(({ metadata }) => svc(metadata.name))]),
  );
  expect(leftOut).toEqual([expect.stringContaining('more than 256 names')]);
});

test.each(['services', 'service=peers'])('with %s alone, the first certificate waits for the IP', async (names) => {
  const rig = await startRig();
  rig.putService('peers', HEADLESS);
  const pod = await rig.createPod({ annotations: { names } });
  const warnings = [];
  pod.startSidecar({
    podIPs: ['10.0.0.7'],
    log: { info() {}, error() {}, warn: (line) => warnings.push(line.reason) },
  });
  await rig.clock.advanceUntil(() => expect(warnings.join()).toContain("does not have the pod's present IPs"));
  await pod.reportIPs(['10.0.0.7']);
  expect(await pod.gate(['10.0.0.7'], 30_000)).toBeUndefined();
  expect(pod.certificate().checkHost('10-0-0-7.peers.shop.svc.cluster.local')).toBeDefined();
});
