/** The probe's reading of a handshake, against OpenSSL's server and Node's. */
import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer as createTcpServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { expect, test } from 'vitest';
import { withApp } from '../../../sidecar/app/handshake.ts';
import { isAccepted } from '../../../sidecar/app/trust/acceptance.ts';
import { openssl } from '../../support/openssl.ts';
import { eventually } from '../../support/rig.ts';
import { LOCAL_IPS, listen } from './app.ts';

const SELF_SIGNED = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj';
const [known, stranger] = ['/CN=Known', '/CN=Stranger'].map((subject) => {
  const pem = openssl([...SELF_SIGNED.split(' '), subject]);
  const at = pem.indexOf('-----BEGIN CERTIFICATE');
  return { key: pem.slice(0, at), cert: pem.slice(at) };
});
const accepts = (port, { cert, key }) =>
  withApp(LOCAL_IPS, { port, protocol: 'tls' }, { chain: cert, key }, isAccepted);

const SERVERS = {
  node(version, cleanUp) {
    const options = { ...known, ca: known.cert, requestCert: true, minVersion: version, maxVersion: version };
    return listen(
      createServer(options, (socket) => socket.on('error', () => {}).resume()),
      cleanUp,
    );
  },
  async openssl(version, cleanUp) {
    const folder = mkdtempSync(join(tmpdir(), 'podtls-accept-'));
    const file = join(folder, 'all.pem');
    writeFileSync(file, known.key + known.cert);
    const flags = ['-cert', file, '-CAfile', file, '-Verify', '1', '-verify_return_error', '-www'];
    const protocol = version === 'TLSv1.2' ? '-tls1_2' : '-tls1_3';
    const server = spawn('openssl', ['s_server', '-accept', '127.0.0.1:0', protocol, ...flags]);
    cleanUp(() => {
      server.kill();
      rmSync(folder, { recursive: true });
    });
    let output = '';
    server.stdout.on('data', (chunk) => {
      output += chunk;
    });
    return eventually(() => Number(/ACCEPT .*:(\d+)\n/.exec(output)[1]));
  },
};

test.concurrent.for([
  ['node', 'TLSv1.2'],
  ['node', 'TLSv1.3'],
  ['openssl', 'TLSv1.2'],
  ['openssl', 'TLSv1.3'],
])('%s over %s is seen to accept its own root and to reject a stranger', async ([name, version], t) => {
  const port = await SERVERS[name](version, t.onTestFinished);
  expect([await accepts(port, known), await accepts(port, stranger)]).toEqual([true, false]);
});

test.concurrent.for([
  ['hangs up', (socket) => socket.destroy()],
  ['says nothing', (socket) => socket.on('error', () => {}).resume()],
])('a port that %s has neither accepted nor rejected', async ([, serve], t) => {
  await expect(accepts(await listen(createTcpServer(serve), t.onTestFinished), known)).rejects.toThrow();
});
