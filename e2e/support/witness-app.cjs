// An app that serves mutual TLS on podtls's files, shakes hands with a peer without pause, and reports what it saw.
const { createPrivateKey, X509Certificate } = require('node:crypto');
const { readFileSync, realpathSync } = require('node:fs');
const http = require('node:http');
const tls = require('node:tls');

const PAUSE_MS = 100;
const report = { badFiles: [], failures: [], handshakes: 0, lastHandshakeAt: 0, peerIssuers: [], certificates: 0 };
let generation;
let context;
let peer;

const server = tls.createServer({ requestCert: true, rejectUnauthorized: true }, (socket) => {
  socket.on('error', () => {}).end('accepted');
});

function load() {
  try {
    const now = realpathSync('/var/run/podtls/..data');
    if (now === generation) return;
    const [cert, key, ca] = ['tls.crt', 'tls.key', 'ca.crt'].map((name) => readFileSync(`${now}/${name}`, 'utf8'));
    const leaf = new X509Certificate(cert);
    const roots = ca.match(/-----BEGIN[^-]+-----[^-]+-----END[^-]+-----/g).map((pem) => new X509Certificate(pem));
    if (!leaf.checkPrivateKey(createPrivateKey(key))) throw new Error('the key does not match the certificate');
    if (!roots.some((root) => leaf.verify(root.publicKey))) throw new Error('no root signed the certificate');
    generation = now;
    server.setSecureContext({ cert, key, ca });
    context = tls.createSecureContext({ cert, key, ca });
    if (cert !== report.cert) report.certificates++;
    Object.assign(report, { cert, ca });
  } catch (error) {
    report.badFiles.push(`${new Date().toISOString()} ${error.message}`);
  }
}

function shakeHands() {
  return new Promise((resolve, reject) => {
    const socket = tls.connect({ host: peer, port: 8443, secureContext: context });
    socket.setTimeout(20_000, () => socket.destroy(new Error('timed out')));
    socket.on('error', reject).on('close', () => reject(new Error('the peer did not accept our certificate')));
    socket.on('data', () => resolve(socket.getPeerCertificate().issuer.CN));
  });
}

async function watch() {
  load();
  try {
    if (peer) {
      const issuer = await shakeHands();
      if (!report.peerIssuers.includes(issuer)) report.peerIssuers.push(issuer);
      report.handshakes++;
      report.lastHandshakeAt = Date.now();
    }
  } catch (error) {
    report.failures.push(`${new Date().toISOString()} ${error.message}`);
  }
  setTimeout(watch, PAUSE_MS);
}

void watch();
server.listen(8443, () => {
  http
    .createServer(({ url }, response) => {
      peer = new URL(url, 'http://localhost').searchParams.get('peer') ?? peer;
      response.setHeader('content-type', 'application/json').end(JSON.stringify(report));
    })
    .listen(8080);
});
