// Node's server lets a handshake finish before it judges the client. OpenSSL's own breaks it off with an alert.
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { servedCertificate } from '../../../sidecar/app/handshake.ts';
import { eventually, startRig } from '../../support/rig.ts';
import { LOCAL_IPS } from './app.ts';

test.concurrent.for([
  ['-tls1_2', 'client', /CIPHER is/],
  ['-tls1_2', 'server', /certificate verify failed/],
  ['-tls1_3', 'client', /CIPHER is/],
  ['-tls1_3', 'server', /certificate verify failed/],
])('s_server %s shows its certificate to one with the usage %s', async ([version, usages, verdict], t) => {
  const rig = await startRig({}, t.onTestFinished);
  const [app, caller] = await Promise.all([rig.startPod(), rig.startPod({ name: 'caller', annotations: { usages } })]);
  const files = ['-cert', join(app.directory(), 'tls-combined.pem'), '-CAfile', join(app.directory(), 'ca.crt')];
  const server = spawn('openssl', [
    's_server',
    '-accept',
    '127.0.0.1:0',
    version,
    '-Verify',
    '2',
    '-verify_return_error',
    ...files,
  ]);
  t.onTestFinished(() => void server.kill());
  let output = '';
  for (const stream of [server.stdout, server.stderr]) stream.on('data', (chunk) => (output += chunk));
  const port = await eventually(() => Number(/ACCEPT [\d.]+:(\d+)/.exec(output)[1]));

  const pair = { chain: caller.read('tls.crt'), key: caller.read('tls.key') };
  expect(await servedCertificate(LOCAL_IPS, { port, protocol: 'tls' }, pair)).toEqual(app.certificate().raw);
  await eventually(() => expect(output).toMatch(verdict));
});
