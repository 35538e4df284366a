// Takes about 200 s.
/** Each preset's example, started through its image's entrypoint in each of the security contexts that pods commonly have. */
import { expect, test } from 'vitest';
import { BUILT_IN_PRESETS } from '../../shared/annotations/presets.ts';
import { applyObjects, exampleObjects, readyPodOf } from '../support/app-examples.ts';
import { expectHealthy, PATIENTLY, ROTATION_TIMEOUT } from '../support/example-rotation.ts';
import { eventually, handshake, restartsOf, sharedCluster } from '../support/index.ts';
import { managedClass } from '../support/managed-class.ts';
import { natsHandshake } from '../support/nats.ts';

const APPS = Object.keys(BUILT_IN_PRESETS);
const CONTEXTS = [
  { name: 'no securityContext', podSecurity: 'baseline' },
  { name: 'an fsGroup alone', podSecurity: 'baseline', pod: { fsGroup: 5 } },
  {
    name: 'Pod Security "restricted"',
    podSecurity: 'restricted',
    pod: { runAsNonRoot: true, runAsUser: 65532, seccompProfile: { type: 'RuntimeDefault' } },
    container: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
  },
];
const STARTTLS = { mariadb: 'mysql', pgbouncer: 'postgres', postgresql: 'postgres' };
/** What makes a cluster of one member. */
const ALONE = [
  [/,etcd-1=[^"]*/, ''],
  ['for i in 0 1 2', 'for i in 0'],
  ['tickTime=', 'standaloneEnabled=false\\ntickTime='],
];

/** One pod that differs from the example's in its security context, and keeps its data in an emptyDir. */
async function objectsOf(ns, app, context) {
  const text = JSON.stringify(await exampleObjects(ns, app));
  const objects = JSON.parse(ALONE.reduce((result, [from, to]) => result.replace(from, to), text));
  const { spec } = objects.find((object) => object.spec?.template);
  const { metadata, spec: pod } = spec.template;
  const [container] = pod.containers;
  const claims = (spec.volumeClaimTemplates ?? []).map((claim) => ({ name: claim.metadata.name, emptyDir: {} }));
  const volumes = [...(pod.volumes ?? []), ...claims];
  Object.assign(spec, { replicas: 1, volumeClaimTemplates: undefined });
  Object.assign(pod, { securityContext: context.pod, terminationGracePeriodSeconds: 1, volumes });
  const args = container.args ?? container.command?.filter((word) => word !== 'docker-entrypoint.sh');
  Object.assign(container, { securityContext: context.container, command: undefined, args });
  metadata.annotations['podtls.io/class'] = ns.name;
  return objects.filter(({ kind }) => kind !== 'CredentialClass');
}

test.for(CONTEXTS)(
  'every preset starts and takes a renewal with $name',
  { timeout: ROTATION_TIMEOUT },
  async (context) => {
    const cluster = await sharedCluster();
    const { name, ns, podtls } = await managedClass(cluster, 'contexts', '1h');
    const labels = { 'pod-security.kubernetes.io/enforce': context.podSecurity };
    await cluster.patch('Namespace', name, { metadata: { labels } });
    // MongoDB knows its members by their subject.
    await cluster.patch('CredentialClass', name, { spec: { subject: { organizations: ['mongodb'] } } });
    await ns.startPod({ name: 'client', annotations: { 'podtls.io/class': name } });
    const identity = await ns.readFile('client', '/var/run/podtls/tls-combined.pem');
    const ca = await ns.trust(`class.${name}.crt`);

    async function startAndRenew(app) {
      const objects = await objectsOf(ns, app, context);
      await applyObjects(ns, objects);
      const pod = await readyPodOf(ns, app);
      const { port } = objects.find(({ kind }) => kind === 'Service').spec.ports[0];
      const args = STARTTLS[app] && ['-starttls', STARTTLS[app]];
      const target = { host: pod.ip, port, ca, identity, args };
      const served = async () => (await (app === 'nats' ? natsHandshake : handshake)(cluster, target)).serialNumber;
      await eventually(served, PATIENTLY);

      const { code, stdout, stderr } = await podtls('renew', pod.name, '-n', name, '--wait', '--timeout', '4m');
      expect(code, `${stdout}${stderr}`).toBe(0);
      expect(stdout).toContain(`issued: serial ${await served()},`);
      expect(new Set(restartsOf(await expectHealthy(ns, pod.name))), app).toEqual(new Set([0]));
      const { kind } = objects.find((object) => object.spec?.template);
      await ns.delete(kind, app);
    }

    const waiting = [...APPS];
    const takeTurns = async () => {
      for (let app = waiting.pop(); app; app = waiting.pop())
        await startAndRenew(app).catch((error) => expect.soft(error, app).toBeUndefined());
    };
    await Promise.all(Array.from({ length: 6 }, takeTurns));
  },
);
