import { expect, test } from 'vitest';
import { CONFIG_MAPS } from '../../../../kube/resources.ts';
import { verifyStrictly } from '../../../support/openssl.ts';
import { eventually, NAMESPACE, startRig } from '../../../support/rig.ts';

test("a pod's certificate verifies under its own class's CA, and not under another class's or the serving CA", async () => {
  const rig = await startRig();
  rig.putClass('other');
  const pod = await rig.startPod();
  const published = (key) => rig.cluster.list(CONFIG_MAPS, { namespace: NAMESPACE, name: 'podtls-trust' })[0].data[key];
  const foreign = ['class.other.crt', 'issuer-ca.crt'];
  await eventually(() => {
    for (const key of foreign) expect(published(key)).toContain('BEGIN CERTIFICATE');
  });

  const chain = pod.read('tls.crt');
  expect(verifyStrictly(chain, pod.read('ca.crt'))).toContain('OK');
  for (const key of foreign)
    expect(() => verifyStrictly(chain, published(key)), key).toThrow('unable to get local issuer');
});
