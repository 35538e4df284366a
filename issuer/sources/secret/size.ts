import { fromBase64 } from '../../../kube/secrets.ts';
import { InvalidValue } from '../../../shared/values/errors.ts';
import { groupBy } from '../../../shared/values/list.ts';
import { keyOf } from '../../../shared/x509/certificate.ts';
import { readCertificates } from '../../ca/imported/tls-secret.ts';

/** Twice the public roots. */
const MAX_CERTIFICATES = 300;
const MAX_ISSUED = 64;
const MAX_WITH_ONE_SUBJECT = 8;
/** Go refuses a larger one, and a signature takes a thousand times as long to check with the largest. */
const MAX_RSA_EXPONENT = 2n ** 32n;

/** Building a chain checks each certificate against each that has its issuer's name, and a tenant may write them all. */
export function checkSize(data: Record<string, string> = {}): void {
  const files = ['tls.crt', 'ca.crt'].map((file) => ({ file, text: fromBase64(data[file]) }));
  const blocks = files.flatMap(({ text }) => text.match(/BEGIN [A-Z ]*CERTIFICATE/g) ?? []).length;
  if (blocks > MAX_CERTIFICATES) throw new InvalidValue(`it holds more than ${MAX_CERTIFICATES} certificates`);

  const all = files.flatMap(({ file, text }) => (text.includes('BEGIN') ? readCertificates(text, file) : []));
  if (all.filter(({ subject, issuer }) => subject !== issuer).length > MAX_ISSUED)
    throw new InvalidValue(`it holds more than ${MAX_ISSUED} certificates that are no roots`);
  if ([...groupBy(all, ({ subject }) => subject).values()].some(({ length }) => length > MAX_WITH_ONE_SUBJECT))
    throw new InvalidValue(`it holds more than ${MAX_WITH_ONE_SUBJECT} certificates with one subject`);
  if (all.some((each) => (keyOf(each)?.asymmetricKeyDetails?.publicExponent ?? 0n) >= MAX_RSA_EXPONENT))
    throw new InvalidValue('it holds an RSA key whose exponent has more than 32 bits');
}
