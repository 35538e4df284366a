// Takes about 115 s.
import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { defer, eventually, PODTLS_NAMESPACE, sharedCluster } from '../support/index.ts';
import { startWitnesses } from '../support/witness.ts';

test('two pods shake hands without pause through two changes of CA, and none fails', async () => {
  const cluster = await sharedCluster();
  const name = `rotating-${randomBytes(4).toString('hex')}`;
  const ns = await cluster.namespace({ labels: { class: name } });
  await cluster.create({
    apiVersion: 'podtls.io/v1alpha1',
    kind: 'CredentialClass',
    metadata: { name },
    spec: { namespaceSelector: { matchLabels: { class: name } }, source: { managedCA: { lifetime: '80s' } } },
  });
  defer(async () => {
    await cluster.delete('CredentialClass', name);
    await cluster.in(PODTLS_NAMESPACE).delete('Secret', `podtls-ca-${name}`);
  });
  const annotations = { 'podtls.io/class': name, 'podtls.io/lifetime': '10s' };
  const witnesses = await startWitnesses(ns, [
    { name: 'a', annotations },
    { name: 'b', annotations },
  ]);

  const stages = new Set();
  const reports = await eventually(
    async () => {
      stages.add((await cluster.get('CredentialClass', name)).status?.ca?.stage);
      const now = await Promise.all(witnesses.map((witness) => witness.report()));
      for (const { peerIssuers } of now) expect(peerIssuers.length).toBeGreaterThanOrEqual(3);
      return now;
    },
    { timeout: 220_000, interval: 1000 },
  );

  for (const report of reports) {
    expect(report).toMatchObject({ failures: [], badFiles: [] });
    expect(report.handshakes).toBeGreaterThan(100);
  }
  console.log(reports.map(({ handshakes, certificates }) => `${handshakes} handshakes, ${certificates} certificates`));
  expect([...stages]).toEqual(expect.arrayContaining(['Waiting', 'Retiring']));
  await eventually(async () => expect(await ns.trust(`class.${name}.crt`)).toBe((await witnesses[0].report()).ca));
});
