import { createPublicKey } from 'node:crypto';
import fc from 'fast-check';
import { expect } from 'vitest';
import {
  constraintsOf,
  depthProblem,
  nameConstraintProblem,
  usageConstraintProblem,
} from '../../issuer/ca/imported/constraints.ts';
import { buildChain, isSelfSigned, readCertificates } from '../../issuer/ca/imported/tls-secret.ts';
import { checkCsr } from '../../issuer/issuance/check-csr.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { fieldsOf, parseCertificates, validityOf } from '../../shared/x509/certificate.ts';
import { chainProblem, leafProblem } from '../../shared/x509/chain.ts';
import { createCsr } from '../../shared/x509/csr.ts';
import * as der from '../../shared/x509/der.ts';
import { derSigner, generateKey } from '../../shared/x509/keys.ts';
import { fromPem, toPem } from '../../shared/x509/pem.ts';
import { listNames, readNames } from '../../shared/x509/profile.ts';
import { readDistinguishedName } from '../../shared/x509/subject.ts';
import { makeCa, makeKey, signCsr } from '../support/pki.ts';
import { damagedDer, damagedText, fuzz } from './support.ts';

const REQUEST = 'CERTIFICATE REQUEST';
const identity = { commonName: 'shop/web', dnsNames: ['web.shop.svc'], ips: ['10.0.0.7'], uris: ['spiffe://a/b'] };
const keys = await generateKey('ecdsa-p256');
const csr = createCsr(keys, identity, ['server']);
const root = makeCa('root', {
  extensions: {
    basicConstraints: 'critical,CA:TRUE,pathlen:1',
    extendedKeyUsage: 'serverAuth',
    nameConstraints: 'permitted;DNS:svc,permitted;IP:10.0.0.0/255.0.0.0,excluded;URI:.x,excluded;dirName:elsewhere',
  },
});
const pems = [root.cert, signCsr(root, csr), makeCa('other', { key: makeKey('ed25519') }).cert];
const [rootCertificate, leaf] = parseCertificates(pems.join(''));
const certificates = damagedDer(pems.flatMap((pem) => fromPem('CERTIFICATE', pem)));
const bytes = (hex) => Buffer.from(hex, 'hex');

function readEverything(value) {
  der.tagOf(value);
  if (value[0] & 0x20) for (const child of der.childrenOf(value)) readEverything(child);
  else if (value[0] === 6) der.oidOf(value);
  else der.textOf(value);
}

fuzz(
  'DER',
  fc.oneof(
    certificates,
    fc.uint8Array({ maxLength: 12 }).map((noise) => Buffer.from(noise).toString('hex')),
  ),
  (hex) => readEverything(der.decode(bytes(hex))),
  (error) => error.constructor === Error && /ASN\.1/.test(error.message),
);

/** All that the issuer goes on to do with a certificate that it has accepted, as a CA and as a leaf. */
function useCertificates(pem) {
  const now = Date.now();
  for (const certificate of readCertificates(pem, 'tls.crt')) {
    expect(Object.values(validityOf(certificate)).every(Number.isFinite)).toBe(true);
    const { subject, extensions } = fieldsOf(certificate);
    const constraints = constraintsOf([certificate]);
    nameConstraintProblem(constraints, fieldsOf(leaf).subject, listNames(identity));
    usageConstraintProblem(constraints, ['server']);
    depthProblem([certificate]);
    readNames(extensions);
    readDistinguishedName(subject);
    isSelfSigned(certificate);
    leafProblem(certificate, createPublicKey(keys.privateKey), identity);
    chainProblem(buildChain(leaf, [certificate], now), [certificate], now);
    chainProblem([certificate], [rootCertificate], now);
  }
}

const isInvalid = (error) => error instanceof InvalidValue;
fuzz('certificates', certificates, (hex) => useCertificates(toPem('CERTIFICATE', bytes(hex))), isInvalid, 600);
fuzz('PEM', damagedText([...pems, pems.join(''), root.key + root.cert]), useCertificates, isInvalid, 400);

// The body is signed after the damage, so that the checks behind the signature get their turn.
fuzz(
  'CSRs',
  damagedDer([der.childrenOf(fromPem(REQUEST, csr)[0])[0]]),
  (hex) => {
    const checked = checkCsr(toPem(REQUEST, derSigner(keys.privateKey).sign(bytes(hex))), identity, ['server']);
    expect(checked.publicKey.equals(keys.publicKey)).toBe(true);
    expect(new Set(readNames(checked.extensions))).toEqual(new Set(listNames(identity)));
    expect(checked.otherAttributes).toEqual([]);
  },
  (error) => error instanceof Refusal,
);
