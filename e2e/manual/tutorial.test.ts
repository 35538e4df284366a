// Takes about 60 s.
import { expect, test } from 'vitest';
import { loadUnderPublicNames } from '../support/app-examples.ts';
import { defer, sharedCluster } from '../support/index.ts';
import { runScript, stepsOf } from '../support/manual-steps.ts';

test('the mutual TLS tutorial works word for word, and prints what it promises', async () => {
  const cluster = await sharedCluster();
  await loadUnderPublicNames(cluster, 'mutual-tls');
  defer(() => cluster.kubectl('delete', 'namespace', 'mtls', '--ignore-not-found'));

  const steps = stepsOf('get-started/mutual-tls');
  expect(steps.findLast((step) => step.output)?.output).toContain('No required SSL certificate was sent');
  for (const { script, output } of steps) {
    const printed = await runScript(cluster, script);
    // nginx's error pages have CRLF line breaks.
    if (output) expect(printed.replaceAll('\r', ''), script).toBe(output);
  }
});
