import { describe, expect, test } from 'vitest';
import { ApiError } from '../../../kube/cluster.ts';
import { PODS, SERVICE_ACCOUNTS } from '../../../kube/resources.ts';
import { MemoryTokens } from '../../../rig/memory-tokens.ts';
import { ASK, AUDIENCE, podWithIPs, recordCalls } from '../../support/calls.ts';
import { NAMESPACE, startRig, testClock } from '../../support/rig.ts';

const MINUTE = 60_000;
const ACCOUNT = { namespace: NAMESPACE, name: 'default' };

async function setUp(servesKeys = true) {
  const clock = testClock();
  const rig = await startRig({ clock });
  const { cluster } = rig;
  if (!servesKeys) cluster.intercept('tokenIssuer', () => Promise.reject(new ApiError(404, 'not found')));
  const { pod } = await podWithIPs(rig);
  const answer = async (token) => (await rig.call('/v1/offer', token, ASK)).body.code ?? 'served';
  const tokenWith = (claims = {}) => cluster.tokenFor(pod, AUDIENCE, claims);
  return {
    rig,
    cluster,
    clock,
    pod,
    answer,
    tokenWith,
    calls: recordCalls(cluster, 'reviewToken', 'tokenIssuer', 'get'),
  };
}

const inSeconds = (seconds) => Math.floor(Date.now() / 1000) + seconds;
const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

test('a flood of bad tokens costs the API server nothing but one read of its keys', async () => {
  const { pod, answer, tokenWith, calls } = await setUp();
  const [header, payload, signature] = tokenWith().split('.');
  const { kid } = JSON.parse(Buffer.from(header, 'base64url'));
  const bad = [
    `${header}.${payload}.${tokenWith().split('.')[2].replace(/^.{4}/, 'AAAA')}`,
    `${header}.${encode({ aud: [AUDIENCE] })}.${signature}`,
    `${encode({ alg: 'none', kid })}.${payload}.`,
    `${encode({ alg: 'HS256', kid })}.${payload}.${signature}`,
    `${encode({ alg: 'ES256', kid, crit: ['x'], x: 1 })}.${payload}.${signature}`,
    `${encode([])}.${payload}.${signature}`,
    `${header}.${payload}.!`,
    'a.b.c',
    tokenWith({ exp: inSeconds(-120) }),
    tokenWith({ exp: undefined }),
    tokenWith({ nbf: inSeconds(600) }),
    ...Array.from({ length: 20 }, () => new MemoryTokens().issue(pod, ACCOUNT, AUDIENCE)),
  ];
  expect(await Promise.all(bad.map((token) => answer(token)))).toEqual(bad.map(() => 'TokenInvalid'));
  expect(await answer(tokenWith())).toBe('served');
  expect(calls).toEqual([['tokenIssuer']]);
});

test('a new signing key counts within seconds, and a dropped one no longer does', async () => {
  const { cluster, clock, answer, tokenWith } = await setUp();
  const old = tokenWith();
  expect(await answer(old)).toBe('served');
  cluster.tokens = new MemoryTokens();
  clock.offset = 11_000;
  expect(await answer(tokenWith())).toBe('served');
  clock.offset = 11 * MINUTE;
  expect(await answer(old)).toBe('TokenInvalid');
});

test('a pod is served while the API server does not answer', async () => {
  const { cluster, clock, answer, tokenWith } = await setUp();
  expect(await answer(tokenWith())).toBe('served');
  for (const method of ['tokenIssuer', 'reviewToken', 'get'])
    cluster[method] = () => Promise.reject(new ApiError(503, 'away'));
  clock.offset = 30_000;
  expect(await answer(tokenWith())).toBe('served');
});

test("a token with the cluster's signature and another issuer's name is left to the API server", async () => {
  const { cluster, answer, tokenWith, calls } = await setUp();
  expect(await answer(tokenWith({ iss: 'https://earlier.example.com' }))).toBe('served');
  expect(calls.map(([method]) => method)).toContain('reviewToken');
  cluster.intercept('reviewToken', async () => ({ error: 'unknown issuer' }));
  expect(await answer(tokenWith({ iss: 'https://other.example.com' }))).toBe('TokenInvalid');
});

test('a verdict ends when its token expires', async () => {
  const { clock, answer, tokenWith } = await setUp();
  const token = tokenWith({ exp: inSeconds(60) });
  expect(await answer(token)).toBe('served');
  clock.offset = 3 * MINUTE;
  expect(await answer(token)).toBe('TokenInvalid');
});

describe('on a cluster that does not serve its keys', () => {
  test('a token is reviewed once, and again after ten minutes', async () => {
    const { cluster, clock, answer, tokenWith, calls } = await setUp(false);
    const token = tokenWith();
    expect([await answer(token), await answer(token)]).toEqual(['served', 'served']);
    expect(calls.map(([method]) => method)).toEqual(['tokenIssuer', 'reviewToken']);
    cluster.intercept('reviewToken', async () => ({ error: 'revoked' }));
    clock.offset = 10 * MINUTE;
    expect(await answer(token)).toBe('TokenInvalid');
  });

  test('a review that does not name our audience is refused', async () => {
    const { cluster, pod, answer } = await setUp(false);
    cluster.intercept('reviewToken', (proceed, token) => proceed(token, 'api'));
    expect(await answer(cluster.tokenFor(pod, 'api'))).toBe('TokenWrongAudience');
  });
});

describe.for([
  ['verified locally', true],
  ['reviewed', false],
])('a token that was %s is refused', ([, servesKeys]) => {
  test.for([
    ['deleted', (cluster) => cluster.delete(SERVICE_ACCOUNTS, ACCOUNT)],
    ['created anew', (cluster) => cluster.put(SERVICE_ACCOUNTS, { metadata: { ...ACCOUNT, uid: 'new' } })],
    [
      'held by a finalizer',
      (cluster) => cluster.put(SERVICE_ACCOUNTS, { metadata: { ...ACCOUNT, deletionTimestamp: new Date() } }),
    ],
  ])('once its service account is %s', async ([, act]) => {
    const { cluster, answer, tokenWith } = await setUp(servesKeys);
    const token = tokenWith();
    expect(await answer(token)).toBe('served');
    await act(cluster);
    expect(await answer(token)).toBe('TokenInvalid');
  });

  test("if its service account is not the pod's", async () => {
    const { cluster, pod, answer } = await setUp(servesKeys);
    const asAdmin = { ...pod, spec: { ...pod.spec, serviceAccountName: 'admin' } };
    expect(await answer(cluster.tokenFor(asAdmin, AUDIENCE))).toBe('PodGone');
  });

  test("a minute after its pod's grace period", async () => {
    const { cluster, answer, tokenWith } = await setUp(servesKeys);
    const [stored] = cluster.list(PODS);
    const deletionTimestamp = new Date(Date.now() - 2 * MINUTE);
    cluster.put(PODS, { ...stored, metadata: { ...stored.metadata, deletionTimestamp } });
    expect(await answer(tokenWith())).toBe('PodGone');
  });
});
