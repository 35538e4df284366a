/** Turns material into the files that the app reads. */

import { type CredentialConfig, type Format, fileNameOf } from '../../shared/contract/sidecar-config.ts';
import type { KeyPair, Material } from '../renewal/material.ts';
import type { FileContent, FileFormat } from './formats/format.ts';
import { pem } from './formats/pem.ts';
import { pkcs12 } from './formats/pkcs12.ts';
import { systemTrustFiles, wgetSettings } from './system-trust.ts';

export interface File {
  /** Relative, with at most one folder. */
  path: string;
  content: string | Buffer;
  mode: number;
  /** What it was made from. A PKCS#12 file has a random salt, and so other bytes each time. */
  source: string;
}

const FILE_FORMATS: Record<Format, FileFormat> = { pem, pkcs12 };

export function render(material: Material, config: CredentialConfig, password: string): File[] {
  const source = material.trust;
  const system = config.systemTrust ? [...systemTrustFiles(source), ...wgetSettings(config)] : [];
  return [
    ...renderOwn(material, config, password),
    ...system.map((file) => ({ ...file, mode: publicMode(config), source })),
  ];
}

function renderOwn({ trust, pairs, kerberos }: Material, config: CredentialConfig, password: string): File[] {
  const place = (files: FileContent[], source: string, folder?: string): File[] =>
    files.map(({ name, content, secret }) => ({
      path: (folder === undefined ? '' : `${checkedFolder(folder)}/`) + fileNameOf(config, name),
      content,
      mode: secret ? config.keyMode : publicMode(config),
      source,
    }));
  // Jetty rereads its truststore only when its keystore changes, so a new bundle makes the keystore anew.
  const pairSource = ({ chain }: KeyPair): string => chain + trust;
  if (kerberos) {
    return place(
      [
        { name: 'keytab', content: Buffer.from(kerberos.keytab, 'base64'), secret: true },
        { name: 'krb5.conf', content: kerberos.krb5Conf, secret: false },
      ],
      kerberos.keytab + kerberos.krb5Conf,
    );
  }
  return config.formats
    .map((name) => FILE_FORMATS[name])
    .flatMap((format) => [
      ...(trust ? place(format.trust(trust, password), trust) : []),
      ...pairs.flatMap((pair) => place(format.pair(pair, password, config.keyAlias), pairSource(pair), pair.host)),
    ]);
}

function publicMode({ writableMounts }: CredentialConfig): number {
  return writableMounts ? 0o444 : 0o644;
}

function checkedFolder(host: string): string {
  if (!/^[-\w][-.\w]*$/.test(host)) throw new Error(`the host ${JSON.stringify(host)} cannot be a folder's name`);
  return host;
}
