import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { HEARTBEAT_HEADER, ROUTES } from '../../../shared/contract/protocol.ts';
import { POD_IPS, startRig } from '../../support/rig.ts';

/** Holds a poll for a second, with the answer already known. */
async function heldPoll(className, headers, cleanUp) {
  const rig = await startRig({}, cleanUp);
  const pod = await rig.createPod({ annotations: { class: className } });
  await pod.reportIPs(POD_IPS);
  const { issuer, credentials } = pod.config;
  const query = { request: credentials[0].request, podIPs: POD_IPS };
  const { version } = (await rig.call(ROUTES.offer, pod, { ...query, waitSeconds: 5 })).body;
  const authorization = `Bearer ${readFileSync(issuer.tokenFile, 'utf8')}`;
  const target = { host: issuer.address, port: issuer.port, servername: issuer.host, ca: readFileSync(issuer.caFile) };
  const sent = { authorization, 'content-type': 'application/json', ...headers };
  const interim = [];
  const response = await new Promise((resolve, reject) =>
    request({ ...target, path: ROUTES.offer, method: 'POST', headers: sent, agent: false }, resolve)
      .on('information', ({ statusCode }) => interim.push(statusCode))
      .on('error', reject)
      .end(JSON.stringify({ ...query, known: version, waitSeconds: 1 })),
  );
  return { interim, status: response.statusCode, used: response.headers[HEARTBEAT_HEADER], body: await text(response) };
}

test.concurrent.for([
  ['an offer', 'default', 204, /^$/],
  ['a refusal', 'absent', 409, /"code":"ClassNotFound"/],
])('heartbeats come at a bounded rate, and %s follows unchanged', async ([, className, status, body], context) => {
  const poll = await heldPoll(className, { [HEARTBEAT_HEADER]: '1' }, context.onTestFinished);
  expect(poll).toMatchObject({ status, used: '250', body: expect.stringMatching(body) });
  expect(new Set(poll.interim)).toEqual(new Set([102]));
  expect(poll.interim.length).toBeLessThan(20);
});

test.concurrent.for([[{}], [{ [HEARTBEAT_HEADER]: 'often' }], [{ [HEARTBEAT_HEADER]: '-5' }]])(
  'a call with the headers %j gets none',
  async ([headers], { onTestFinished }) => {
    expect(await heldPoll('default', headers, onTestFinished)).toEqual({ interim: [], status: 204, body: '' });
  },
);
