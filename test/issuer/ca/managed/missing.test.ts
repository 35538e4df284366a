/** A class whose CA Secret is gone, and which no running replica remembers. */
import { expect, test } from 'vitest';
import { CLASSES, SECRETS } from '../../../../kube/resources.ts';
import { serveApi } from '../../../cli/stand-in-api.ts';
import { ASK, podWithIPs } from '../../../support/calls.ts';
import { eventually, startRig } from '../../../support/rig.ts';
import { conditionOf, statusOf, trustOf } from '../../controllers/trust-bundles/support.ts';

const caSecrets = ({ cluster }) => cluster.list(SECRETS, { name: 'podtls-ca-default' });
const shows = (rig, reason) => rig.clock.advanceUntil(() => expect(conditionOf(rig, 'Ready').reason).toBe(reason));

/** As kubectl does, and unlike `rig.putClass`, it keeps the status. */
function editSpec({ cluster }, change) {
  const [object] = cluster.list(CLASSES);
  cluster.put(CLASSES, { ...object, spec: { ...object.spec, ...change } });
}

async function loseSecrets() {
  const first = await startRig();
  await shows(first, 'Ready');
  const bundle = await eventually(() => trustOf(first)['ca.crt'].toString());
  const [backup] = caSecrets(first);
  await first.stop();
  const { cluster } = first;
  for (const { metadata } of cluster.list(SECRETS)) await cluster.delete(SECRETS, metadata);
  const rig = await startRig({ cluster });
  await shows(rig, 'CAMissing');
  return { rig, bundle, backup };
}

test('it gets no new CA, through a bad edit and a restart, until the Secret is restored', async () => {
  const { rig, bundle, backup } = await loseSecrets();
  const { body } = await rig.call('/v1/offer', await podWithIPs(rig), ASK);
  expect(body).toMatchObject({ code: 'ClassNotReady', message: expect.stringContaining('--distrust all') });
  editSpec(rig, { lifetime: { max: 'never' } });
  await shows(rig, 'InvalidSpec');
  await rig.stop();
  editSpec(rig, { lifetime: undefined });
  const next = await startRig({ cluster: rig.cluster });
  await shows(next, 'CAMissing');
  expect([caSecrets(next), trustOf(next)['ca.crt']]).toEqual([[], bundle]);

  next.cluster.put(SECRETS, backup);
  await shows(next, 'Ready');
  expect((await next.startPod({ name: 'later' })).read('ca.crt')).toBe(bundle);
});

test('"ca rotate --distrust all" makes a new CA, and a plain rotation does not', async () => {
  const { rig, bundle } = await loseSecrets();
  const api = await serveApi(rig.cluster);
  expect(await api.run('ca', 'rotate', 'default')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('missing'),
  });
  expect(await api.run('ca', 'rotate', 'default', '--distrust', 'all')).toMatchObject({ code: 0 });
  await shows(rig, 'Ready');
  expect(statusOf(rig).ca.roots).toHaveLength(1);
  await eventually(() => expect(trustOf(rig)['ca.crt']).not.toContain(bundle));
});

test('a class that is deleted and made again starts afresh', async () => {
  const { rig } = await loseSecrets();
  await rig.cluster.delete(CLASSES, { name: 'default' });
  rig.putClass('default');
  await shows(rig, 'Ready');
});
