/** `podtls ca export`: a class's trust bundle, for clients outside the cluster. It reads no Secret. */

import { readFileSync } from 'node:fs';
import { CLASSES, CONFIG_MAPS } from '../kube/resources.ts';
import { BUNDLE_KEY, bundleConfigMapName, TRUST_CONFIG_MAP, trustKeyOf } from '../shared/contract/names.ts';
import { messageOf } from '../shared/values/errors.ts';
import { bundlePem, parseCertificates } from '../shared/x509/certificate.ts';
import { DEFAULT_STORE_PASSWORD, truststore } from '../sidecar/files/formats/pkcs12.ts';
import { readinessOf, warningsOf } from './cluster/classes.ts';
import { type Client, ifKnown, UNKNOWN } from './cluster/client.ts';
import { findInstallation } from './cluster/installation.ts';
import { EXIT, Failure, type Outcome } from './outcome.ts';

export interface ExportFlags {
  format: 'pem' | 'pkcs12';
  passwordFile?: string;
  namespace?: string;
  podtlsNamespace?: string;
}

export async function exportBundle(client: Client, className: string, flags: ExportFlags): Promise<Outcome> {
  const password = readPassword(flags);
  const object = await client.optional(`get ${CLASSES.plural}`, client.get(CLASSES, { name: className }));
  if (!object) throw new Failure(EXIT.cluster, `there is no CredentialClass ${className}: see "podtls status"`);
  const known = ifKnown(object);
  const warnings = known ? warningsOf(known) : [];
  const { pem, notes } = await findBundle(client, className, flags);
  const roots = rootsIn(pem);
  if (roots.length === 0) {
    const causes = known && !readinessOf(known).ready ? [readinessOf(known).message] : warnings;
    const why = causes.join('; ') || 'its source has returned no root, and spec.additionalTrust names none';
    throw new Failure(EXIT.problem, `class ${className} has published no trust bundle: ${why}`);
  }
  const stdout = flags.format === 'pem' ? bundlePem(roots) : truststore(roots, password);
  return { exitCode: EXIT.ok, stdout, notes, warnings: warnings.map((text) => `class ${className}: ${text}`) };
}

/** A namespace's editors can change its podtls-trust, so that is read only from the user's own, and only as a fallback. */
async function findBundle(
  client: Client,
  className: string,
  flags: ExportFlags,
): Promise<{ pem?: string; notes?: string[] }> {
  const read = (namespace: string, name: string) =>
    client.optional(`get the ConfigMap ${namespace}/${name}`, client.get(CONFIG_MAPS, { namespace, name }));
  const installation = await findInstallation(client, flags.podtlsNamespace);
  const original = await read(installation.namespace, bundleConfigMapName(className));
  if (original && original !== UNKNOWN) return { pem: original.data?.[BUNDLE_KEY] };

  const namespace = flags.namespace ?? client.namespace;
  const pem = ifKnown(await read(namespace, TRUST_CONFIG_MAP))?.data?.[trustKeyOf(className)];
  if (pem)
    return { pem, notes: [`read from ${namespace}/${TRUST_CONFIG_MAP}, which that namespace's editors can change`] };
  if (original !== UNKNOWN) return {};
  throw new Failure(
    EXIT.cluster,
    `you may not read the ConfigMap ${installation.namespace}/${bundleConfigMapName(className)}, and the namespace ${namespace} shows you no bundle of class ${className}: name one of yours that has it with -n`,
  );
}

function rootsIn(pem = ''): ReturnType<typeof parseCertificates> {
  try {
    return parseCertificates(pem);
  } catch {
    throw new Failure(EXIT.problem, 'the published bundle is damaged: try again once the issuer has written it back');
  }
}

function readPassword({ format, passwordFile }: ExportFlags): string {
  if (passwordFile === undefined) return DEFAULT_STORE_PASSWORD;
  if (format !== 'pkcs12') throw new Failure(EXIT.usage, '--password-file needs --format pkcs12');
  let password: string;
  try {
    password = readFileSync(passwordFile, 'utf8').replace(/^\ufeff|\r?\n$/g, '');
  } catch (error) {
    throw new Failure(EXIT.usage, `cannot read --password-file: ${messageOf(error)}`);
  }
  if (!/^[ -~]+$/.test(password))
    throw new Failure(EXIT.usage, 'Java needs a password of one line, in printable ASCII');
  return password;
}
