import { describe, expect, test } from 'vitest';
import { ApiError } from '../../../kube/cluster.ts';
import { PODS, SERVICE_ACCOUNTS } from '../../../kube/resources.ts';
import { installedCluster } from '../../../rig/local-podtls.ts';
import { MemoryTokens } from '../../../rig/memory-tokens.ts';
import { serveApi } from '../../cli/stand-in-api.ts';
import { ASK, AUDIENCE, podWithIPs, recordCalls } from '../../support/calls.ts';
import { NAMESPACE, startRig, testClock } from '../../support/rig.ts';

const MINUTE = 60_000;
const ACCOUNT = { namespace: NAMESPACE, name: 'default' };

const unchanged = (published) => published;
const noKeys = () => Promise.reject(new ApiError(404, 'not found'));
const otherKeys = (published) => ({ ...published, keys: new MemoryTokens().issuer().keys });

/** `publish` turns the cluster's real keys into what it serves. */
async function setUp(publish = unchanged, settings = {}, clock = testClock()) {
  const cluster = installedCluster();
  cluster.intercept('tokenIssuer', async (proceed) => publish(await proceed()));
  const calls = recordCalls(cluster, 'reviewToken', 'tokenIssuer');
  const rig = await startRig({ cluster, clock, settings });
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
    calls: () => calls.map(([method]) => method),
  };
}

const inSeconds = (seconds) => Math.floor(Date.now() / 1000) + seconds;
const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

test('a flood of bad tokens costs the API server one review', async () => {
  const start = Date.now();
  const stopped = { ...testClock(), now: () => start };
  const { cluster, pod, answer, tokenWith, calls } = await setUp(unchanged, {}, stopped);
  const reads = recordCalls(cluster, 'get');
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
  expect([calls(), reads]).toEqual([['tokenIssuer', 'reviewToken'], []]);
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
  expect(calls()).toContain('reviewToken');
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

test.for([
  ['its signing key', unchanged, {}, 'keys', undefined],
  ['its key twice', (all) => ({ ...all, keys: [...all.keys, ...all.keys] }), {}, 'keys', undefined],
  ['other keys than it signs with', otherKeys, {}, 'review', "do not verify the issuer's own token"],
  ['an empty list of keys', (all) => ({ ...all, keys: [] }), {}, 'review', 'do not verify'],
  ['a damaged key', (all) => ({ ...all, keys: [{ ...all.keys[0], x: 'AA' }] }), {}, 'review', 'do not verify'],
  ['something that is no list of keys', (all) => ({ ...all, keys: undefined }), {}, 'review', 'cannot be read'],
  ['no keys', noKeys, {}, 'review', 'does not publish'],
  ['keys that the admin rejects', unchanged, { tokenVerification: 'review' }, 'review', 'issuer.tokenVerification'],
])(
  'on a cluster that publishes %s, pods are served and status says how',
  async ([, publish, settings, method, text]) => {
    const { cluster, pod, answer, tokenWith, calls } = await setUp(publish, settings);
    expect([await answer(tokenWith()), await answer(tokenWith())]).toEqual(['served', 'served']);
    expect(calls().filter((name) => name === 'reviewToken')).toHaveLength(method === 'review' ? 2 : 0);
    expect(await answer(new MemoryTokens().issue(pod, ACCOUNT, AUDIENCE))).toBe('TokenInvalid');
    const api = await serveApi(cluster);
    expect((await api.json('status')).tokenVerification.method).toBe(method);
    const line = /^Tokens are verified.*/m.exec((await api.run('status')).stdout)?.[0];
    expect(line).toEqual(text && expect.stringContaining(text));
  },
);

test("a cluster that turns to an unpublished key is served before the issuer's own token shows it", async () => {
  let frozen;
  const { cluster, clock, answer, tokenWith, calls } = await setUp((published) => frozen ?? published);
  frozen = cluster.tokens.issuer();
  cluster.tokens = new MemoryTokens();
  for (let count = 0; count < 3; count++) expect(await answer(tokenWith())).toBe('served');

  frozen = undefined;
  clock.offset = 11_000;
  const before = calls().length;
  expect(await answer(tokenWith())).toBe('served');
  expect(calls().slice(before)).toEqual(['tokenIssuer']);
});

describe('on a cluster that does not serve its keys', () => {
  test('a token is reviewed once, and again after ten minutes', async () => {
    const { cluster, clock, answer, tokenWith, calls } = await setUp(noKeys);
    const token = tokenWith();
    expect([await answer(token), await answer(token)]).toEqual(['served', 'served']);
    expect(calls()).toEqual(['tokenIssuer', 'reviewToken']);
    cluster.intercept('reviewToken', async () => ({ error: 'revoked' }));
    clock.offset = 10 * MINUTE;
    expect(await answer(token)).toBe('TokenInvalid');
  });

  test('a review that does not name our audience is refused', async () => {
    const { cluster, pod, answer } = await setUp(noKeys);
    cluster.intercept('reviewToken', (proceed, token) => proceed(token, 'api'));
    expect(await answer(cluster.tokenFor(pod, 'api'))).toBe('TokenWrongAudience');
  });
});

describe.for([
  ['verified locally', unchanged],
  ['reviewed', noKeys],
])('a token that was %s is refused', ([, publish]) => {
  test.for([
    ['deleted', (cluster) => cluster.delete(SERVICE_ACCOUNTS, ACCOUNT)],
    ['created anew', (cluster) => cluster.put(SERVICE_ACCOUNTS, { metadata: { ...ACCOUNT, uid: 'new' } })],
    [
      'held by a finalizer',
      (cluster) => cluster.put(SERVICE_ACCOUNTS, { metadata: { ...ACCOUNT, deletionTimestamp: new Date() } }),
    ],
  ])('once its service account is %s', async ([, act]) => {
    const { cluster, answer, tokenWith } = await setUp(publish);
    const token = tokenWith();
    expect(await answer(token)).toBe('served');
    await act(cluster);
    expect(await answer(token)).toBe('TokenInvalid');
  });

  test("if its service account is not the pod's", async () => {
    const { cluster, pod, answer } = await setUp(publish);
    const asAdmin = { ...pod, spec: { ...pod.spec, serviceAccountName: 'admin' } };
    expect(await answer(cluster.tokenFor(asAdmin, AUDIENCE))).toBe('PodGone');
  });

  test("a minute after its pod's grace period", async () => {
    const { cluster, answer, tokenWith } = await setUp(publish);
    const [stored] = cluster.list(PODS);
    const deletionTimestamp = new Date(Date.now() - 2 * MINUTE);
    cluster.put(PODS, { ...stored, metadata: { ...stored.metadata, deletionTimestamp } });
    expect(await answer(tokenWith())).toBe('PodGone');
  });
});
