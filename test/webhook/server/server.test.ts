import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { DEFAULT_INJECTION } from '../../../webhook/default-settings.ts';
import { createWebhookServer } from '../../../webhook/server/server.ts';
import { injected, patchFor, podWith } from '../../support/injection.ts';

async function post(
  request,
  payload = { request: { uid: 'u1', kind: { kind: 'Pod' }, operation: 'CREATE', namespace: 'shop', ...request } },
) {
  const registry = new Registry();
  const draining = new AbortController().signal;
  const server = createWebhookServer({
    settings: DEFAULT_INJECTION,
    factsFor: () => ({}),
    tls: {},
    registry,
    logLevel: 'silent',
    draining,
  });
  const reply = await server.inject({ method: 'POST', url: '/mutate?timeout=10s', payload });
  return { status: reply.statusCode, response: reply.json().response, metrics: await registry.metrics() };
}

test('a new pod is patched, and a dry run alike', async () => {
  const { response, metrics } = await post({ object: podWith() });
  expect(response).toMatchObject({ uid: 'u1', allowed: true, patchType: 'JSONPatch' });
  expect(metrics).toContain('podtls_admissions_total{result="injected"} 1');
  expect((await post({ object: podWith(), dryRun: true })).response).toEqual(response);
});

test.each([
  ['an update', { operation: 'UPDATE', object: podWith({}, { lifetime: 'wrong' }) }],
  ['a delete', { operation: 'DELETE', object: null }],
  ['a subresource', { subResource: 'ephemeralcontainers', object: podWith() }],
  ['another kind', { kind: { kind: 'Binding' }, object: podWith() }],
  ['a pod without the annotation', { object: { metadata: {}, spec: podWith().spec } }],
  ['a pod that is already current', { object: injected(podWith()) }],
])('%s passes with no patch and no patchType', async (_what, request) => {
  expect((await post(request)).response).toEqual({ uid: 'u1', allowed: true });
});

test('a refusal carries its message', async () => {
  const { response, metrics } = await post({ object: podWith({}, { inject: 'yes' }) });
  expect(response).toMatchObject({
    allowed: false,
    status: { message: expect.stringContaining('podtls.io/inject has the value "yes"') },
  });
  expect(metrics).toContain('podtls_admissions_total{result="refused"} 1');
});

test("a pod of the API server's largest size is served", async () => {
  const object = podWith({ containers: [{ name: 'app', args: ['x'.repeat(3 * 2 ** 20)] }] });
  expect((await post({ object })).response.patchType).toBe('JSONPatch');
});

test.each([
  ['bytes', { args: ['x'.repeat(9 * 2 ** 20)] }, 'up to 4 MiB'],
  ['values', { args: Array(50_000).fill('') }, 'up to 50000 fields'],
])('a review with too many %s gets our refusal, and not an HTTP error', async (_what, fields, message) => {
  const { response, metrics } = await post({ object: podWith({ containers: [{ name: 'app', ...fields }] }) });
  expect(response).toMatchObject({ uid: 'u1', allowed: false, status: { message: expect.stringContaining(message) } });
  expect(metrics).toContain('podtls_admissions_total{result="refused"} 1');
});

const withLabels = (length) => {
  const object = podWith();
  const keys = Array.from({ length }, (_, index) => `example.com/label-${index}`);
  const labels = Object.fromEntries(keys.map((key) => [key, '}"{\\']));
  const fieldsV1 = { 'f:labels': Object.fromEntries(keys.map((key) => [`f:${key}`, {}])) };
  Object.assign(object.metadata, { labels, managedFields: [{ fieldsV1 }] });
  return object;
};

test('a pod with 10,000 labels keeps them, and gets ours', async () => {
  const object = withLabels(10_000);
  const { response } = await post({ object });
  expect(JSON.parse(atob(response.patch))).toEqual(patchFor(object));
});

test('the labels of a large pod are read: one that shows an earlier injection is not added again', async () => {
  const { response } = await post({ object: injected(withLabels(10_000)) });
  expect(response).toEqual({ uid: 'u1', allowed: true });
});

test('labels and managed fields count towards the limit on values', async () => {
  const { response } = await post({ object: withLabels(20_000) });
  expect(response.status.message).toContain('up to 50000 fields');
});

test('JSON inside a text counts as one value', async () => {
  const object = podWith({ containers: [{ name: 'app', args: ['\\', '{"a":[1,2]},'.repeat(100_000)] }] });
  expect((await post({ object })).response.patchType).toBe('JSONPatch');
});

test('a label that JavaScript finds special is only text', async () => {
  const object = podWith();
  object.metadata.labels = { constructor: 'a', prototype: 'b', toString: 'c' };
  expect((await post({ object })).response.patchType).toBe('JSONPatch');
});

test('what is no review gets a 400', async () => {
  expect((await post({}, { hello: 1 })).status).toBe(400);
});
