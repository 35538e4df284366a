/** Debian's krb5kdc and kadmind in a pod, at the address and with the rights that docs/guides/kerberos.md gives. */
import { readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Cluster } from './cluster.ts';
import { eventually } from './eventually.ts';
import type { Image } from './image-cache.ts';
import { programImage } from './images.ts';
import { service } from './manifests.ts';
import { stepsOf } from './manual-steps.ts';
import { PODTLS_NAMESPACE } from './report.ts';
import { run, tools } from './run.ts';

const SERVERS = ['krb5kdc', 'kadmind', 'kdb5_util', 'kadmin.local'];
const CLIENTS = ['kinit', 'klist', 'kvno'];

const CONFIG = `[libdefaults]
  default_realm = EXAMPLE.COM
[logging]
  default = STDERR
[realms]
  EXAMPLE.COM = {
    kdc = localhost:8088
    admin_server = localhost:8749
    database_name = /tmp/principal
    key_stash_file = /tmp/stash
    acl_file = /etc/kadm5.acl
    kdc_listen = 8088
    kdc_tcp_listen = 8088
    kadmind_listen = 8749
    kpasswd_listen = 8464
  }
`;

const GUIDES_KADMIN = stepsOf('guides/kerberos').flatMap(({ script }) => script.match(/kadmin\.local .*/g) ?? []);

const START = `cd /tmp
kdb5_util create -s -P test-only
kadmin.local addprinc -randkey root/admin
kadmin.local addprinc -randkey host/node-1
${GUIDES_KADMIN.join('\n')}
krb5kdc -P /tmp/kdc.pid
exec kadmind -nofork`;

/** Holds the client programs too. */
export async function krb5Image(): Promise<Image> {
  const [kdc = ''] = await tools(...SERVERS, ...CLIENTS);
  const [library = ''] = /\/\S+libkdb5\S+/.exec(await run(['ldd', kdc])) ?? [];
  const files = {
    '/etc/kdc.conf': CONFIG,
    '/etc/kadm5.acl':
      'podtls/issuer@EXAMPLE.COM ae HTTP/*@EXAMPLE.COM\npodtls/issuer@EXAMPLE.COM ae kafka/*@EXAMPLE.COM\n',
  };
  // The servers load their database and their event loop at run time, where ldd does not see them.
  const eventLoops = readdirSync(dirname(library)).filter((name) => name.startsWith('libverto-'));
  const paths = ['krb5/plugins/kdb', ...eventLoops].map((name) => join(dirname(library), name));
  return programImage({ name: 'krb5', programs: [...SERVERS, ...CLIENTS], paths, files, writable: ['/var/tmp'] });
}

export async function startKdc(cluster: Cluster) {
  const ns = await cluster.namespace({ name: 'kerberos', injection: false });
  const ports = [
    { name: 'kdc', port: 88, targetPort: 8088 },
    { name: 'admin', port: 749, targetPort: 8749 },
  ];
  await ns.create(service('kdc', 88, { ports }));
  await ns.startPod({
    name: 'kdc',
    inject: false,
    image: await cluster.load(krb5Image()),
    command: ['sh', '-ec', START],
    container: {
      env: ['KRB5_CONFIG', 'KRB5_KDC_PROFILE'].map((name) => ({ name, value: '/etc/kdc.conf' })),
      startupProbe: { tcpSocket: { port: 8749 }, periodSeconds: 1, failureThreshold: 120 },
    },
  });
  const shell = (script: string) => ns.exec('kdc', ['sh', '-ec', script]);
  const keytab = (await shell('base64 /tmp/admin.keytab')).replace(/\s/g, '');
  const metadata = { namespace: PODTLS_NAMESPACE, name: 'kerberos-admin' };
  await cluster.create({ apiVersion: 'v1', kind: 'Secret', metadata, data: { keytab } });
  return {
    shell,
    async stop() {
      await shell('kill $(cat /tmp/kdc.pid)');
      await eventually(() => shell('! netstat -ltn | grep -q :8088'));
    },
    start: () => shell('krb5kdc -P /tmp/kdc.pid </dev/null >/dev/null 2>&1'),
  };
}
