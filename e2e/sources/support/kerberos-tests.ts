import { beforeAll, expect, test } from 'vitest';
import { applyExample } from '../../support/apply-example.ts';
import { type Cluster, eventually, isReady, type Namespace, service } from '../../support/index.ts';
import { krb5Image, startKdc } from '../../support/kdc.ts';
import { eventOf } from './events.ts';

const REPLICAS = ['broker-0', 'broker-1'];
const BOOTSTRAP = 'kafka/bootstrap.data.svc.cluster.local@EXAMPLE.COM';

export function kerberosTests(clusterOf: () => Cluster) {
  let ns: Namespace;
  let kdc: Awaited<ReturnType<typeof startKdc>>;

  const shell = (pod: string, script: string, input?: string) => ns.exec(pod, ['sh', '-ec', script], { input });
  const principalsOf = async (pod: string) => [...new Set((await shell(pod, 'klist -k')).match(/\S+@\S+/g))].sort();
  const classOf = (name: string) => ({ 'podtls.io/class': name });

  beforeAll(async () => {
    const cluster = clusterOf();
    kdc = await startKdc(cluster);
    ns = await cluster.namespace({ name: 'data', labels: { 'example.com/kerberos': 'true' } });
    await applyExample(ns, 'kerberos/class.yaml');
    await applyExample(ns, 'kerberos/brokers.yaml', await cluster.load(krb5Image()));
    for (const pod of REPLICAS) await ns.ready(pod);
  });

  test.sequential('two replicas pass kinit -k, and accept one ticket for the name that they share', async () => {
    for (const pod of REPLICAS) {
      const names = ['bootstrap', `${pod}.brokers`, 'brokers'].flatMap((name) => [
        `${name}.data.svc.cluster.local`,
        `${name}.data.svc`,
      ]);
      expect(await principalsOf(pod)).toEqual(names.map((name) => `kafka/${name}@EXAMPLE.COM`));
      const files = await shell(
        pod,
        `kinit -k ${BOOTSTRAP}; kinit -k kafka/${pod}.brokers.data.svc; cd /var/run/podtls; stat -Lc '%n %a' *`,
      );
      expect(files).toBe('keytab 400\nkrb5.conf 444\n');
    }
    const ticket = await shell('broker-0', `kvno -q ${BOOTSTRAP}; base64 /tmp/krb5cc_1000`);
    for (const pod of REPLICAS) {
      const accept = `base64 -d >/tmp/client; kvno -c /tmp/client --cached-only -k $KRB5_KTNAME ${BOOTSTRAP}`;
      expect(await shell(pod, accept, ticket)).toContain('kvno = 1, keytab entry valid');
    }
  });

  test.sequential('a pod cannot get root/admin or host/NODE', async () => {
    const { spec } = await ns.get('CredentialClass', 'kerberos');
    const allow = { names: ['node', 'dns'], dnsPatterns: ['admin'], kerberosServices: ['root', 'host'] };
    await ns.create({
      apiVersion: 'podtls.io/v1alpha1',
      kind: 'CredentialClass',
      metadata: { name: 'lax' },
      spec: { ...spec, allow },
    });
    const asks = {
      a: ['kerberos', 'root', 'dns=admin', 'does not allow the Kerberos service root'],
      b: ['kerberos', 'host', 'node', 'does not allow the Kerberos service host'],
      c: ['lax', 'root', 'dns=admin', 'none of the names can be a Kerberos principal'],
      d: ['lax', 'host', 'node', "is the node's own principal"],
    };
    const annotations = Object.entries(asks).flatMap(([credential, values]) =>
      ['class', 'kerberos-services', 'names'].map((option, index) => [
        `${credential}.podtls.io/${option}`,
        values[index],
      ]),
    );
    await ns.createPod({ name: 'greedy', annotations: Object.fromEntries(annotations) });
    await eventually(async () => {
      const said = (await ns.events('greedy')).map(({ message }) => message).join('\n');
      for (const [, , , refusal] of Object.values(asks)) expect(said).toContain(refusal);
    });
    expect(isReady(await ns.get('Pod', 'greedy'))).toBe(false);
    await ns.delete('Pod', 'greedy');
  });

  test.sequential("a load balancer's address joins the keytab live, fires reload, and re-keys nothing", async () => {
    const hook = `while :; do printf 'HTTP/1.0 200 OK\\r\\n\\r\\n' | nc -l -p 8081; done`;
    const annotations = {
      ...classOf('kerberos'),
      'podtls.io/kerberos-services': 'kafka, HTTP',
      'podtls.io/names': 'service=bootstrap, external',
      'podtls.io/reload': 'http://127.0.0.1:8081/reload',
    };
    await ns.startPod({ name: 'late', labels: { app: 'broker' }, command: ['sh', '-c', hook], annotations });
    await ns.create(service('outside', 9092, { type: 'LoadBalancer', selector: { app: 'broker' } }));
    await ns.patch('Service', 'outside/status', {
      status: { loadBalancer: { ingress: [{ hostname: 'kafka.data.example.com' }] } },
    });

    const gained = 'kafka/kafka.data.example.com@EXAMPLE.COM';
    for (const pod of REPLICAS) await eventually(async () => expect(await principalsOf(pod)).toContain(gained));
    await eventually(async () => expect(await ns.logs('late')).toContain('POST /reload'));
    for (const pod of REPLICAS) {
      const accepted = await shell(pod, `kinit -k ${gained}; kvno -k $KRB5_KTNAME ${gained} ${BOOTSTRAP}`);
      expect(accepted.match(/kvno = 1, keytab entry valid/g)).toHaveLength(2);
    }
  });

  test.sequential('an outage of the KDC is an Event that heals, and running pods keep their keytabs', async () => {
    await kdc.stop();
    await ns.createPod({
      name: 'unlucky',
      annotations: { ...classOf('kerberos'), 'podtls.io/names': 'service=brokers' },
    });
    expect(await eventOf(ns, 'unlucky', 'KerberosFailed')).toMatch(/Check the KDC kdc\.kerberos\.svc:88/);
    expect(isReady(await ns.get('Pod', 'unlucky'))).toBe(false);
    expect(await principalsOf('broker-0')).toContain(BOOTSTRAP);

    await kdc.start();
    const { status } = await ns.ready('unlucky');
    expect(status.initContainerStatuses[0].restartCount).toBe(0);
    expect(await kdc.shell('kadmin.local listprincs')).toContain('HTTP/brokers.data.svc@EXAMPLE.COM');
  });
}
