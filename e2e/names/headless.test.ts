// Takes about 10 s.
import { expect, test } from 'vitest';
import { eventually, handshake, service, sharedCluster } from '../support/index.ts';
import { namesOf } from '../support/names.ts';

const SERVER = `const pem = fs.readFileSync('/var/run/podtls/tls-combined.pem');
  https.createServer({ cert: pem, key: pem }).listen(8443)`;
const SRV = 'dns.promises.resolveSrv(process.argv[1]).then((all) => console.log(all.map(({ name }) => name).join()))';

test("every name in CoreDNS's SRV answers verifies, and a pod has no other name under those Services", async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'headless' });
  const headless = { clusterIP: 'None', selector: { peer: 'yes' }, ports: [{ name: 'https', port: 8443 }] };
  await ns.create(service('dual', 8443, headless));
  await ns.create(service('six', 8443, { ...headless, ipFamilyPolicy: 'SingleStack', ipFamilies: ['IPv6'] }));
  const peer = { command: ['node', '-e', SERVER], labels: { peer: 'yes' } };
  await Promise.all([
    ns.startPod({ ...peer, name: 'plain' }),
    ns.startPod({
      ...peer,
      name: 'member',
      annotations: { 'podtls.io/names': 'services' },
      spec: { hostname: 'first', subdomain: 'dual' },
    }),
  ]);

  const targets = async (name: string, count: number) =>
    eventually(async () => {
      const answer = await ns.exec('plain', ['node', '-e', SRV, `_https._tcp.${name}.${ns.name}.svc.cluster.local`]);
      const hosts = [...new Set(answer.trim().split(','))];
      expect(hosts).toHaveLength(count);
      return hosts;
    });
  // In `dual`, one name for each IP of `plain`, and the hostname of `member`. In `six`, one IP of each.
  const hosts = [...(await targets('dual', 3)), ...(await targets('six', 2))];
  const ca = await ns.trust();
  for (const host of hosts) {
    const served = await eventually(() => handshake(cluster, { host, port: 8443, ca }));
    expect(served.checkHost(host.replace('.cluster.local', ''))).toBeDefined();
  }
  const held = [...(await namesOf(ns, 'plain')), ...(await namesOf(ns, 'member'))];
  expect(held.filter((name) => /\.(dual|six)\..*\.local$/.test(name)).sort()).toEqual(hosts.sort());
});
