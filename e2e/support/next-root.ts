import { X509Certificate } from 'node:crypto';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Cluster } from './cluster.ts';
import { PODTLS_NAMESPACE } from './report.ts';
import { run } from './run.ts';
import { RUN_DIR } from './settings.ts';

/** A key and a client certificate with the names of `model`, which OpenSSL signs with a class's newest root before podtls would. */
export async function identityFromNewestRoot(cluster: Cluster, className: string, model: string): Promise<string> {
  const { data } = await cluster.in(PODTLS_NAMESPACE).get('Secret', `podtls-ca-${className}`);
  const { certificate, key } = JSON.parse(atob(data['ca.json'])).generations.at(-1);
  const root = join(mkdtempSync(join(RUN_DIR, 'root-')), 'root.pem');
  writeFileSync(root, certificate + key);
  const { subject, subjectAltName = '' } = new X509Certificate(model);
  const extensions = [
    'basicConstraints=critical,CA:FALSE',
    'keyUsage=critical,digitalSignature',
    'extendedKeyUsage=clientAuth,serverAuth',
    `subjectAltName=${subjectAltName.replaceAll('IP Address:', 'IP:')}`,
  ];
  return run([
    ...'openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -keyout -'.split(' '),
    ...['-CA', root, '-CAkey', root, '-subj', `/${subject.replaceAll('/', '\\/').replaceAll('\n', '/')}`],
    ...extensions.flatMap((extension) => ['-addext', extension]),
  ]);
}
