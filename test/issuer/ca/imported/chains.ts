/** Chains with the faults that real CAs have, made by OpenSSL. `flagged` is what the class's warning should say. */
import { openImportedCa } from '../../../../issuer/ca/imported/imported-ca.ts';
import { signLeaf } from '../../../../shared/x509/authority.ts';
import { generateKey, publicKeyInfo } from '../../../../shared/x509/keys.ts';
import { openssl } from '../../../support/openssl.ts';
import { makeKey, secretData } from '../../../support/pki.ts';

const AS_CA = 'basicConstraints=critical,CA:TRUE\nkeyUsage=critical,keyCertSign\nsubjectKeyIdentifier=hash';
const SECTIONS = '[name]\nCN=shop/default\n[policy]\npolicyIdentifier=1.2.3.4\nCPS.1=http://example.com/cps';
const rsa = makeKey('rsa2048');
const curve = (name, ...flags) => openssl(['ecparam', '-name', name, '-genkey', '-noout', ...flags]);
const pss = (salt) => ['-sigopt', 'rsa_padding_mode:pss', '-sigopt', `rsa_pss_saltlen:${salt}`];

function make(name, { key = makeKey(), flags = [], extensions = '', version1 = false }, parent?) {
  const csr = openssl(['req', '-new', '-key', 'key', '-subj', `/CN=${name}`], { key });
  const signer = parent ? ['-CA', 'ca', '-CAkey', 'cakey'] : ['-signkey', 'key'];
  const files = {
    key,
    csr,
    ca: parent?.cert ?? '',
    cakey: parent?.key ?? '',
    ext: `${AS_CA}\n${extensions}\n${SECTIONS}`,
  };
  const args = ['x509', '-req', '-in', 'csr', ...signer, ...flags, ...(version1 ? [] : ['-extfile', 'ext'])];
  return { key, cert: openssl(args, files) };
}

/** Without `sub`, the root signs the leaves. */
export const CHAINS = [
  { name: 'a plain chain', sub: {} },
  { name: 'a version 1 root', root: { key: rsa, version1: true }, sub: {} },
  { name: 'a version 1 root that signs', root: { version1: true } },
  { name: 'a root that signed itself with SHA-1', root: { key: rsa, flags: ['-sha1'] }, sub: {} },
  { name: 'an Ed25519 root', root: { key: makeKey('ed25519') }, sub: { key: rsa } },
  { name: 'RSA-PSS', root: { key: rsa }, sub: { flags: pss('digest') } },
  { name: 'name constraints', sub: { extensions: 'nameConstraints=critical,permitted;DNS:svc' } },
  { name: 'a policy', sub: { extensions: 'certificatePolicies=@policy' } },
  { name: 'both usages', sub: { extensions: 'extendedKeyUsage=critical,serverAuth,clientAuth' } },
  { name: 'SHA-1', root: { key: rsa }, sub: { flags: ['-sha1'] }, flagged: /CN=Sub" is signed with SHA-1/ },
  { name: 'ECDSA with SHA-1', sub: { flags: ['-sha1'] }, flagged: /CN=Sub" is signed with SHA-1/ },
  { name: 'SHA-224', sub: { flags: ['-sha224'] }, flagged: /SHA-224/ },
  { name: 'a long salt', root: { key: rsa }, sub: { flags: pss('max') }, flagged: /RSA-PSS/ },
  { name: 'a short key', root: { key: makeKey('rsa1024') }, sub: {}, flagged: /CN=Root" .* 1024 bits/ },
  {
    name: 'an explicit curve',
    root: { key: curve('prime256v1', '-param_enc', 'explicit') },
    flagged: /CN=Root" has explicit curve/,
  },
  { name: 'a rare curve', root: { key: curve('secp256k1') }, sub: {}, flagged: /secp256k1/ },
  { name: 'an unknown extension', sub: { extensions: '1.2.3.4=critical,ASN1:NULL' }, flagged: /extension 1.2.3.4/ },
  {
    name: 'a directory constraint',
    sub: { extensions: 'nameConstraints=critical,permitted;dirName:name' },
    flagged: /Go does not/,
  },
  { name: 'a dotted constraint', sub: { extensions: 'nameConstraints=permitted;DNS:.svc' } },
  { name: 'a required policy', sub: { extensions: 'policyConstraints=requireExplicitPolicy:0' }, flagged: /requires/ },
  { name: 'a critical qualifier', sub: { extensions: 'certificatePolicies=critical,@policy' }, flagged: /qualifier/ },
  { name: 'any usage', sub: { extensions: 'extendedKeyUsage=anyExtendedKeyUsage' }, flagged: /"any"/ },
];

const leafKey = publicKeyInfo((await generateKey('ecdsa-p256')).publicKey);

/** What podtls makes of one of CHAINS: its warnings, its bundle, and a leaf with the intermediates. */
export function importChain({ root: ofRoot = {}, sub }) {
  const root = make('Root', ofRoot);
  const ca = openImportedCa(secretData(sub ? make('Sub', sub, root) : root, root.cert), [], Date.now());
  const { pem } = signLeaf(ca.authority, {
    identity: { commonName: 'shop/default', dnsNames: ['web.shop.svc'], ips: [], uris: [] },
    usages: ['server', 'client'],
    publicKeyInfo: leafKey,
    keyType: 'ec',
    notBefore: Date.now() - 5000,
    notAfter: Date.now() + 3_600_000,
  });
  return { weaknesses: ca.weaknesses.join(), roots: ca.roots.join(''), chain: pem + ca.intermediates };
}

export const versionOneRoot = () => make('Old root', { version1: true });
export const signedWithSha1 = (parent) => make('Old intermediate', { flags: ['-sha1'] }, parent);
