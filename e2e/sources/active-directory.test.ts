// Takes about 120 s.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { applyExample } from '../support/apply-example.ts';
import { type Cluster, dedicatedCluster, eventually, type Namespace, PODTLS_NAMESPACE } from '../support/index.ts';
import { krb5Image } from '../support/kdc.ts';
import { runScript, stepsOf } from '../support/manual-steps.ts';
import { DC_ADDRESS, PASSWORD, provisionDomain } from '../support/samba.ts';
import { RUN_DIR } from '../support/settings.ts';
import { classBecomes } from './support/class-setup.ts';

const REPLICAS = ['broker-0', 'broker-1'];
const BOOTSTRAP = 'kafka/bootstrap.data.svc.cluster.local@AD.EXAMPLE.COM';
const example = parse(readFileSync('examples/kerberos/active-directory.yaml', 'utf8'));
let cluster: Cluster;
let ns: Namespace;
let image: string;
let domain: Awaited<ReturnType<typeof provisionDomain>>;

const shell = (pod: string, script: string, input?: string) => ns.exec(pod, ['sh', '-ec', script], { input });
const inBoth = <T>(work: (pod: string) => Promise<T>) => Promise.all(REPLICAS.map(work));
const podtls = (...args: string[]) => cluster.attempt([process.execPath, 'dist/podtls.cjs', ...args]);

function putClass(name: string, changes: object = {}) {
  const activeDirectory = {
    ...example.spec.source.activeDirectory,
    kdc: DC_ADDRESS,
    ldapServer: DC_ADDRESS,
    ...changes,
  };
  return cluster.apply({ ...example, metadata: { name }, spec: { ...example.spec, source: { activeDirectory } } });
}

function putLogin(name: string, username: string, password: string) {
  const metadata = { namespace: PODTLS_NAMESPACE, name };
  return cluster.apply({ apiVersion: 'v1', kind: 'Secret', metadata, stringData: { username, password } });
}

/** The versions of the shared principal's keys. */
async function versionsIn(pod: string): Promise<string> {
  const lines = (await shell(pod, 'klist -k')).split('\n').filter((line) => line.includes(BOOTSTRAP));
  return [...new Set(lines.map((line) => Number.parseInt(line, 10)))].sort().join();
}

/** Logs in with the pod's keytab, and gives a new ticket for the shared principal. */
function newTicket(pod: string): Promise<string> {
  return shell(pod, `kinit -k ${BOOTSTRAP}; kvno -q ${BOOTSTRAP}; base64 /tmp/krb5cc_1000`);
}

function accept(pod: string, ticket: string, keytab = '$KRB5_KTNAME'): Promise<string> {
  return shell(pod, `base64 -d >/tmp/client; kvno -c /tmp/client --cached-only -k ${keytab} ${BOOTSTRAP}`, ticket);
}

async function bothWork(version: number): Promise<string> {
  const [ticket = ''] = await inBoth(newTicket);
  for (const verdict of await inBoth((pod) => accept(pod, ticket)))
    expect(verdict).toContain(`kvno = ${version}, keytab entry valid`);
  return ticket;
}

beforeAll(async () => {
  [domain, cluster] = await Promise.all([
    provisionDomain(),
    dedicatedCluster({ values: { webhook: { replicas: 1 } } }),
  ]);
  [image] = await Promise.all([
    cluster.load(krb5Image()),
    domain
      .admin('samba-tool user add nobody "$PASSWORD"; samba-tool spn add HTTP/taken.data.example.com nobody')
      .then(() => domain.start(cluster)),
  ]);
  const [, store] = stepsOf('guides/active-directory');
  const files = 'echo "$PASSWORD" > password.txt; echo "$ROOT" > domain-root.crt';
  await runScript(cluster, `${files}\n${store.script}`, { PASSWORD, ROOT: domain.root });
  await putClass('kerberos');
  await classBecomes(cluster, 'kerberos', 'Ready');
  ns = await cluster.namespace({ name: 'data', labels: { 'example.com/kerberos': 'true' } });
  await applyExample(ns, 'kerberos/brokers.yaml', image);
  await inBoth((pod) => ns.ready(pod));
});

describe.concurrent('with the directory up', () => {
  test("kinit -k and kvno -k accept two replicas' keytabs before, during and after a rotation", async () => {
    const oldTicket = await bothWork(1);
    await putClass('kerberos', { rotation: { period: '26s', lead: '16s', ticketLifetime: '10s' } });
    await inBoth((pod) => eventually(async () => expect(await versionsIn(pod)).toBe('0,1')));
    // No second rotation follows.
    await putClass('kerberos', { rotation: { period: '1d', lead: '16s', ticketLifetime: '10s' } });
    await inBoth((pod) => shell(pod, 'cp $KRB5_KTNAME /tmp/before-reset'));
    await bothWork(1);

    await inBoth((pod) => eventually(async () => expect(await versionsIn(pod)).toBe('1,2')));
    await inBoth(async (pod) => expect(await accept(pod, oldTicket)).toContain('kvno = 1, keytab entry valid'));
    const ticket = await bothWork(2);
    await inBoth(async (pod) =>
      expect(await accept(pod, ticket, '/tmp/before-reset')).toContain('kvno = 2, keytab entry valid'),
    );

    await inBoth((pod) => eventually(async () => expect(await versionsIn(pod)).toBe('2')));
    await bothWork(2);
    await expect(accept('broker-0', oldTicket)).rejects.toThrow('keytab entry invalid');
  });

  test('long names that begin alike each get an account, which podtls status lists once no pod uses it', async () => {
    const names = ['1', '2'].map((end) => `${'a'.repeat(62)}${end}.data.example.com`);
    const annotations = { 'podtls.io/class': 'kerberos', 'podtls.io/names': names.map((name) => `dns=${name}`).join() };
    const env = [{ name: 'KRB5_CONFIG', value: '/var/run/podtls/krb5.conf' }];
    await ns.startPod({ name: 'long', image, annotations, container: { env } });
    for (const name of names) {
      const script = `kinit -kt /var/run/podtls/keytab HTTP/${name}; kvno -k /var/run/podtls/keytab HTTP/${name}`;
      await eventually(async () => expect(await shell('long', script)).toContain('keytab entry valid'));
    }
    await ns.delete('Pod', 'long');
    await eventually(async () =>
      expect((await cluster.get('CredentialClass', 'kerberos')).status.accounts.unusedTotal).toBe(2),
    );
    const { stdout } = await podtls('status');
    for (const name of names) expect(stdout).toContain(`HTTP/${name}@AD.EXAMPLE.COM`);
    expect(stdout).not.toContain('kafka/');
  });

  test('one name gets both HTTP and host, of which the directory takes HTTP for an alias', async () => {
    await putClass('hosts');
    await cluster.patch('CredentialClass', 'hosts', { spec: { allow: { kerberosServices: ['HTTP', 'host'] } } });
    const annotations = {
      'podtls.io/class': 'hosts',
      'podtls.io/names': 'dns=both.data.example.com',
      'podtls.io/kerberos-services': 'HTTP,host',
    };
    const env = [{ name: 'KRB5_CONFIG', value: '/var/run/podtls/krb5.conf' }];
    await ns.startPod({ name: 'both', image, annotations, container: { env } });
    for (const principal of ['HTTP', 'host'].map((service) => `${service}/both.data.example.com`)) {
      const script = `kinit -kt /var/run/podtls/keytab ${principal}; kvno -k /var/run/podtls/keytab ${principal}`;
      await eventually(async () => expect(await shell('both', script)).toContain('keytab entry valid'));
    }
    await ns.delete('Pod', 'both');
    await cluster.delete('CredentialClass', 'hosts');
  });

  test('of two resets that start from the same reading, the directory carries out one', async () => {
    const script = join(RUN_DIR, 'race-resets.cjs');
    await build({
      entryPoints: ['e2e/sources/support/race-password-resets.ts'],
      bundle: true,
      platform: 'node',
      outfile: script,
    });
    const outcome = await cluster.exec([process.execPath, script, DC_ADDRESS, PASSWORD, domain.root]);
    expect(JSON.parse(outcome)).toEqual({ added: 1, versionsGained: 1 });
  });

  test('a wrong password, a missing right, a missing OU and a taken SPN each give an Event that names the cause', async () => {
    await putLogin('wrong', 'nobody', 'not-the-password');
    await putLogin('powerless', 'nobody@ad.example.com', PASSWORD);
    await putClass('wrong', { bindSecret: 'wrong' });
    await putClass('powerless', { bindSecret: 'powerless' });
    await putClass('lost', { organizationalUnit: 'OU=no\\, such (unit),DC=ad,DC=example,DC=com' });
    const asks = {
      wrong: ['wrong', 'refused the username or password in the Secret podtls/wrong'],
      powerless: ['powerless', 'the account in the Secret podtls/powerless lacks a right'],
      lost: ['lost', 'has no "OU=no'],
      taken: ['kerberos', 'HTTP/taken.data.example.com@AD.EXAMPLE.COM is taken by the account "CN=nobody,CN=Users'],
    };
    const annotations = Object.entries(asks).flatMap(([credential, [className]]) => [
      [`${credential}.podtls.io/class`, className],
      [`${credential}.podtls.io/names`, `dns=${credential}.data.example.com`],
    ]);
    await ns.createPod({ name: 'refused', annotations: Object.fromEntries(annotations) });
    await eventually(async () => {
      const said = (await ns.events('refused'))
        .filter(({ reason }) => reason === 'KerberosFailed')
        .map(({ message }) => message);
      for (const [, cause] of Object.values(asks)) expect(said.join('\n')).toContain(cause);
    });
    await ns.delete('Pod', 'refused');
    for (const name of ['wrong', 'powerless', 'lost']) await cluster.delete('CredentialClass', name);
  });
});

test('a directory that is down is an Event that heals, and no password is in a log', async () => {
  await domain.stop(cluster);
  await ns.createPod({
    name: 'unlucky',
    annotations: { 'podtls.io/class': 'kerberos', 'podtls.io/names': 'service=brokers' },
  });
  await eventually(async () =>
    expect(JSON.stringify(await ns.events('unlucky'))).toMatch(/cannot reach the directory at .*ECONNREFUSED/),
  );
  await classBecomes(cluster, 'kerberos', 'SourceUnavailable');
  await domain.start(cluster);
  await ns.ready('unlucky');
  await bothWork(2);

  const own = cluster.in(PODTLS_NAMESPACE);
  const issuers = await own.list('Pod', { labelSelector: 'app.kubernetes.io/component=issuer' });
  const logs = (await Promise.all(issuers.map(({ metadata }) => own.get('Pod', `${metadata.name}/log`)))).join('');
  expect(logs).toContain('account re-keyed');
  for (const password of [PASSWORD, 'not-the-password', 'Aa1-']) expect(logs).not.toContain(password);
});
