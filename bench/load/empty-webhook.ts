/** The least that a webhook behind Fastify can do: read the review, and allow the pod. */
import { readFileSync } from 'node:fs';
import Fastify from 'fastify';

const [port = '', cert = '', key = ''] = process.argv.slice(2);

await Fastify({ https: { cert: readFileSync(cert), key: readFileSync(key) } })
  .post<{ Body: { request: { uid: string } } }>('/mutate', ({ body }) => ({
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    response: { uid: body.request.uid, allowed: true },
  }))
  .listen({ port: Number(port), host: '127.0.0.1' });
