/** The client against a server that answers as release 0.1.0 does, or as this release does. */
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { expect, onTestFinished, test } from 'vitest';
import { SECRETS } from '../../../kube/resources.ts';
import { WEBHOOK_SECRET } from '../../../shared/contract/names.ts';
import { HEARTBEAT_HEADER } from '../../../shared/contract/protocol.ts';
import { createIssuerClient } from '../../../sidecar/client/issuer.ts';
import { Silence } from '../../../sidecar/client/timeouts.ts';
import { startRig } from '../../support/rig.ts';

test('silence counts only while the issuer says that it sends heartbeats', async () => {
  const rig = await startRig();
  const { issuer } = (await rig.createPod()).config;
  const { data } = await rig.cluster.get(SECRETS, { namespace: rig.namespace, name: WEBHOOK_SECRET });
  const tls = { cert: atob(data['tls.crt']), key: atob(data['tls.key']) };
  let next = {};
  const server = createServer(tls, (_request, response) => {
    const { headers, afterMs } = next;
    if (afterMs !== undefined) setTimeout(() => response.writeHead(204, headers).end(), afterMs);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());

  const host = /DNS:([^,]+)/.exec(new X509Certificate(tls.cert).subjectAltName)[1];
  const client = createIssuerClient({ ...issuer, host, port: server.address().port }, { read: () => '' });
  const poll = (behaviour, silenceMs) => {
    next = behaviour;
    return client.offer({ waitSeconds: 60 }, new AbortController().signal, { silenceMs });
  };

  await poll({ afterMs: 300 }, 50);
  await poll({ afterMs: 0, headers: { [HEARTBEAT_HEADER]: 250 } }, 50);
  await expect(poll({}, 50)).rejects.toBeInstanceOf(Silence);
  // A rollback.
  await poll({ afterMs: 0 }, 20_000);
  await expect(poll({ afterMs: 300 }, 50)).resolves.toBeUndefined();
});
