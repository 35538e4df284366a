/** The CA Secrets that the code of release 0.1.0 wrote in each stage of one rotation. */
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { SECRETS } from '../../../../kube/resources.ts';
import { DAY, World } from '../../../support/ca-world.ts';

const keysIn = (text) => JSON.parse(text).generations.map(({ certificate, key }) => ({ certificate, key }));
const summary = ({ roots }) => roots.map(({ id, role, notAfter }) => ({ id, role, notAfter }));

describe.each(['Steady', 'Publishing', 'Waiting', 'Retiring'])('a CA in the stage %s', (stage) => {
  const file = new URL(`../../../fixtures/ca-secrets-0.1.0/${stage.toLowerCase()}.yaml`, import.meta.url);
  const { at, status, secret } = parse(readFileSync(file, 'utf8'));
  const stored = keysIn(atob(secret.data['ca.json']));

  function restored() {
    const world = new World();
    world.now = Date.parse(at);
    world.cluster.put(SECRETS, secret);
    return world;
  }

  test('opens with every root and key, and in the same stage', async () => {
    const world = restored();
    world.published = stage !== 'Publishing';
    const state = await world.settle();
    expect(state.problem).toBeUndefined();
    expect(state.status.stage).toBe(stage);
    expect(summary(state.status)).toEqual(summary(status));
    expect(state.roots.map(String)).toEqual(stored.map(({ certificate }) => `${new X509Certificate(certificate)}`));
    expect(keysIn(world.text)).toEqual(stored);
  });

  test('finishes its rotation, and loses no key', async () => {
    const world = restored();
    if (stage === 'Steady') world.options.annotations = { 'podtls.io/rotate': 'now' };
    const state = await world.run(15 * DAY);
    expect(state.problem).toBeUndefined();
    expect(state.status).toMatchObject({ stage: 'Steady', roots: [{ role: 'retired' }, { role: 'signing' }] });
    expect(keysIn(world.text).slice(0, stored.length)).toEqual(stored);
    expect(world.replicas[0].signer().notAfter).toBe(Date.parse(state.status.roots[1].notAfter));
  });
});
