/** Stands in for the API server's admission: calls the real webhook over verified TLS, and applies its patch. */
import { fail } from 'node:assert';
import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { json } from 'node:stream/consumers';
import type { V1Pod } from '@kubernetes/client-node';
import jsonPatch from 'fast-json-patch';
import { WEBHOOK_CONFIGURATIONS } from '../kube/resources.ts';
import { fromBase64 } from '../kube/secrets.ts';
import { WEBHOOK_SERVICE } from '../shared/contract/names.ts';
import { InvalidValue } from '../shared/values/errors.ts';
import type { AdmissionResponse } from '../webhook/server/review.ts';
import { ADMISSION_ROUTE } from '../webhook/server/server.ts';
import { eventually } from './eventually.ts';
import { LOOPBACK, type LocalPodtls } from './local-podtls.ts';

/** Throws InvalidValue if the webhook refuses the pod. */
export async function admitPod({ cluster, namespace, webhookPort }: LocalPodtls, pod: V1Pod): Promise<V1Pod> {
  const caBundle = await eventually(
    () =>
      cluster.list(WEBHOOK_CONFIGURATIONS)[0]?.webhooks?.[0]?.clientConfig.caBundle ??
      fail('the webhook has no caBundle'),
  );
  const tls = { servername: `${WEBHOOK_SERVICE}.${namespace}.svc`, ca: fromBase64(caBundle), agent: false };
  const options = {
    host: LOOPBACK,
    port: webhookPort,
    path: ADMISSION_ROUTE,
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    ...tls,
  };
  const review = {
    request: {
      uid: randomUUID(),
      kind: { kind: 'Pod' },
      operation: 'CREATE',
      namespace: pod.metadata?.namespace,
      object: pod,
    },
  };
  const answer = await new Promise<IncomingMessage>((resolve, reject) =>
    request(options, resolve).on('error', reject).end(JSON.stringify(review)),
  );
  const { response } = (await json(answer)) as { response: AdmissionResponse };
  if (!response.allowed) throw new InvalidValue(response.status?.message);
  return jsonPatch.applyPatch(structuredClone(pod), JSON.parse(fromBase64(response.patch) || '[]')).newDocument;
}
