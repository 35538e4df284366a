// With no argument, a server that demands a client certificate. With an IP, its client, which never pauses for long.
// Both read their files for each handshake, and print one line for each change of outcome.
const { readFileSync } = require('node:fs');
const net = require('node:net');
const tls = require('node:tls');

const [host] = process.argv.slice(1);
const read = (name) => readFileSync(`/var/run/podtls/${name}`);

function files() {
  const pair = read('tls-combined.pem');
  return { key: pair, cert: pair, ca: read('ca.crt') };
}

let last;
function report(outcome) {
  if (outcome !== last) console.log(outcome);
  last = outcome;
}

function serve(socket) {
  const server = tls.createServer({ ...files(), requestCert: true }, (client) => {
    client.on('error', () => {});
    const seen = client.getPeerCertificate().issuer.CN;
    report(seen);
    client.end(seen);
  });
  server.emit('connection', socket);
}

function shake() {
  let outcome = 'FAILED: no answer';
  const socket = tls.connect({ host, port: 8443, ...files() });
  socket.on('data', (seen) => {
    outcome = `server: ${socket.getPeerCertificate().issuer.CN}, client: ${seen}`;
  });
  socket.on('error', (error) => {
    outcome = `FAILED: ${error.message}`;
  });
  socket.on('close', () => {
    report(outcome);
    setTimeout(shake, 50);
  });
}

if (host) shake();
else net.createServer(serve).listen(8443, () => report('listening'));
