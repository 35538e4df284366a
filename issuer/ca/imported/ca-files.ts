/** Reads an admin's CA files in the forms in which other programs export them, and gives plain PEM. */

import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { toBase64 } from '../../../kube/secrets.ts';
import { InvalidValue } from '../../../shared/values/errors.ts';
import { unique } from '../../../shared/values/list.ts';
import { bundlePem } from '../../../shared/x509/certificate.ts';
import { privateKeyPem } from '../../../shared/x509/keys.ts';
import { toPem } from '../../../shared/x509/pem.ts';
import { type Contents, unpack } from './containers.ts';
import { derIn, isJavaKeystore, JAVA_KEYSTORE, textOf } from './misplaced-files.ts';
import { type Bundle, readBundle } from './tls-secret.ts';
import { withoutRestricted } from './trust-marks.ts';

type Data = Record<string, string>;

export interface CaFiles {
  /** As a Secret's: `tls.crt`, `tls.key` and `ca.crt`, in PEM with no passphrase. */
  data: Data;
  /** Left out, because the files mark them as not trusted. */
  restricted: X509Certificate[];
}

/** The password of Java's stores, and of those that podtls writes. */
const USUAL_PASSWORD = 'changeit';
/** Active Directory Certificate Services labels its PKCS#7 as a certificate. */
const CONTAINER_BLOCK = /-----BEGIN (PKCS ?#?7[A-Z ]*|CMS|PKCS12|CERTIFICATE)-----([^-]*)-----END \1-----/g;

/** Deriving a key from a password is slow by design, so each version of a Secret is read once. */
const converted = new WeakMap<Data, CaFiles | InvalidValue>();

/** Throws InvalidValue. No message quotes a file or a password. */
export function readCaFiles(data: Data): CaFiles {
  let result = converted.get(data);
  try {
    result ??= convert(data);
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    result = error;
  }
  converted.set(data, result);
  if (result instanceof InvalidValue) throw result;
  return result;
}

/** Certificates in PEM, DER, PKCS#7 or PKCS#12. Throws InvalidValue. */
export function readCertificateFile(bytes: Buffer, where: string, password: Buffer | undefined): Bundle {
  refuseJavaKeystore(bytes, where);
  const pemOf = (der: Buffer): string => certificatesOf(open(der, where, passwordsFrom(password)));
  const der = derIn(bytes);
  const pem = der
    ? pemOf(der)
    : textOf(bytes).replace(CONTAINER_BLOCK, (block, label, body) => {
        const content = Buffer.from(body, 'base64');
        // A certificate starts with two nested sequences, and PKCS#7 with a sequence and an identifier.
        return label === 'CERTIFICATE' && content[4] !== 0x06 ? block : pemOf(content);
      });
  return readBundle(pem, where);
}

function convert(data: Data): CaFiles {
  const file = (name: string): Buffer | undefined => {
    const bytes = Buffer.from(data[name] ?? '', 'base64');
    return bytes.toString().trim() ? bytes : undefined;
  };
  const [password, keyFile, p12] = [file('password'), file('tls.key'), file('tls.p12')];
  const passwords = passwordsFrom(password);
  // Some tools add a Java keystore beside the files that we read.
  const relevant =
    p12 && !(keyFile && file('tls.crt')) ? ['tls.p12'] : file('tls.crt') ? ['tls.key'] : Object.keys(data);
  for (const name of relevant) refuseJavaKeystore(file(name), name);
  const misnamed = !keyFile && !p12 && Object.keys(data).find((name) => /\.(p12|pfx)$/i.test(name));
  if (misnamed) throw new InvalidValue(`it has ${misnamed}: store a PKCS#12 file under the key tls.p12`);

  // Some tools add a store beside the PEM files, under a password of their own.
  const store = p12 && !(keyFile && file('tls.crt')) ? readStore(p12, passwords) : undefined;
  const key = store?.key ?? (keyFile && readKeyFile(keyFile, passwords));
  const [chain, roots] = ['tls.crt', 'ca.crt'].map((name) => {
    const bytes = file(name);
    return bytes && readCertificateFile(bytes, name, password);
  });
  const restricted = [chain, roots].flatMap((bundle) => bundle?.restricted ?? []);
  const pemOf = (...bundles: (Bundle | undefined)[]): string =>
    toBase64(
      bundlePem(
        withoutRestricted(
          bundles.flatMap((bundle) => bundle?.certificates ?? []),
          restricted,
        ),
      ),
    );
  return {
    data: { 'tls.crt': pemOf(store?.bundle, chain), 'tls.key': toBase64(key ?? ''), 'ca.crt': pemOf(roots) },
    restricted,
  };
}

function refuseJavaKeystore(bytes: Buffer | undefined, where: string): void {
  if (isJavaKeystore(bytes))
    throw new InvalidValue(`${where} ${JAVA_KEYSTORE}. A store with the CA's key goes under tls.p12`);
}

function readStore(bytes: Buffer, passwords: string[]): { key: string; bundle: Bundle } {
  const der = derIn(bytes);
  if (!der) throw new InvalidValue('tls.p12 is not PKCS#12: store PEM as tls.crt and tls.key');
  const contents = open(der, 'tls.p12', passwords);
  const [key, ...more] = contents.keys;
  if (!key || more.length > 0)
    throw new InvalidValue(`tls.p12 holds ${contents.keys.length} private keys: export the CA with its own key alone`);
  return { key: toPem('PRIVATE KEY', key), bundle: readBundle(certificatesOf(contents), 'tls.p12') };
}

/** What is neither encrypted nor DER is left for the reader of TLS Secrets to judge. */
function readKeyFile(bytes: Buffer, passwords: string[]): string {
  const der = derIn(bytes);
  const text = textOf(bytes);
  if (!der && !/BEGIN ENCRYPTED|Proc-Type: *4,ENCRYPTED/.test(text)) return text;
  // OpenSSL would trip over indentation.
  const pem = text.replace(/^[ \t]+|[ \t\r]+$/gm, '');
  const forms = der
    ? (['pkcs8', 'pkcs1', 'sec1'] as const).map((type) => ({ key: der, format: 'der' as const, type }))
    : [{ key: pem }];
  for (const form of forms) {
    const key = passwords.reduce<KeyObject | undefined>(
      (found, passphrase) => found ?? tryKey({ ...form, passphrase }),
      undefined,
    );
    if (key) return privateKeyPem(key);
  }
  throw new InvalidValue(
    `tls.key ${der ? 'is no private key, or is encrypted' : 'is encrypted,'} and does not open with this password: put the right password under the key "password". If that is right, the cipher is too old: encrypt the key with AES or 3DES`,
  );
}

function tryKey(input: Parameters<typeof createPrivateKey>[0]): KeyObject | undefined {
  try {
    return createPrivateKey(input);
  } catch {
    return undefined;
  }
}

function open(der: Buffer, where: string, passwords: string[]): Contents {
  try {
    return unpack(der, passwords);
  } catch (error) {
    throw error instanceof InvalidValue ? new InvalidValue(`${where} ${error.message}`) : error;
  }
}

function certificatesOf({ certificates }: Contents): string {
  return certificates.map((der) => toPem('CERTIFICATE', der)).join('');
}

/** A file usually ends with a line break that is no part of the password. */
function passwordsFrom(file: Buffer | undefined): string[] {
  if (!file) return ['', USUAL_PASSWORD];
  const text = textOf(file);
  return unique([text.replace(/\r?\n$/, ''), text, text.trim()]);
}
