import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { expect, onTestFinished, test } from 'vitest';
import { SECRETS } from '../../../kube/resources.ts';
import { WEBHOOK_SECRET } from '../../../shared/contract/names.ts';
import { createIssuerClient } from '../../../sidecar/client/issuer.ts';
import { Silence } from '../../../sidecar/client/timeouts.ts';
import { startRig } from '../../support/rig.ts';

test('the first call leaves a silent replica, and stays with one that sends heartbeats', async () => {
  const rig = await startRig();
  const { issuer } = (await rig.createPod()).config;
  const { data } = await rig.cluster.get(SECRETS, { namespace: rig.namespace, name: WEBHOOK_SECRET });
  const tls = { cert: atob(data['tls.crt']), key: atob(data['tls.key']) };
  let next = {};
  const server = createServer(tls, (_request, response) => {
    if (next.isSilent) return;
    const heartbeats = setInterval(() => response.writeProcessing(), 20);
    setTimeout(() => {
      clearInterval(heartbeats);
      response.writeHead(204).end();
    }, 600);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());

  const host = /DNS:([^,]+)/.exec(new X509Certificate(tls.cert).subjectAltName)[1];
  const client = createIssuerClient({ ...issuer, host, port: server.address().port }, { read: () => '' });
  const poll = (behaviour, silenceMs) => {
    next = behaviour;
    return client.offer({ waitSeconds: 60 }, new AbortController().signal, { silenceMs });
  };

  await expect(poll({ isSilent: true }, 50)).rejects.toBeInstanceOf(Silence);
  await expect(poll({}, 300)).resolves.toBeUndefined();
});
