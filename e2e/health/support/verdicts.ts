/** The three places in which a user reads the verdict on a pod: its condition, `podtls explain` and `podtls status`. */

import { X509Certificate } from 'node:crypto';
import { expect } from 'vitest';
import { eventually, type Manifest, type Namespace } from '../../support/index.ts';
import { healthOf } from '../../support/verdict.ts';
import type { PodHistory } from './pod-history.ts';

/** For checks that read a PodHistory, and so cost no call. */
export const WATCHING = { timeout: 240_000, interval: 250 };

/** What the sidecar has reported of the pod's one credential. */
export function reportOf({ metadata }: Manifest): Manifest {
  return JSON.parse(metadata.annotations['podtls.io/record'] ?? '{}').credentials?.[0].report;
}

/** The serials that the record has named for the files of these pods, in order. */
export function serialsOf(history: PodHistory, app: string): string[] {
  return [...new Set(history.versions(app).flatMap((each) => reportOf(each)?.certificate?.serial ?? []))];
}

/** Each condition with the status `False` that these pods have ever had. */
export function failuresOf(history: PodHistory, app: string): string[] {
  const conditions = history.versions(app).map(healthOf);
  return conditions.filter((each) => each?.status === 'False').map(({ reason, message }) => `${reason}: ${message}`);
}

/** Waits for the first version of a pod whose condition has this reason. */
export function firstWith(history: PodHistory, app: string, reason: string): Promise<Manifest> {
  return eventually(() => {
    const versions = history.versions(app);
    expect(versions.map((each) => healthOf(each)?.reason)).toContain(reason);
    return versions.find((each) => healthOf(each)?.reason === reason);
  }, WATCHING);
}

export function eventsOf(ns: Namespace, reason: string): Promise<Manifest[]> {
  return ns.list('Event', { fieldSelector: `reason=${reason}` });
}

/** As podtls writes a time. */
export function expiryOf(certificate: string | X509Certificate): string {
  const { validTo } = typeof certificate === 'string' ? new X509Certificate(certificate) : certificate;
  return new Date(validTo).toISOString().replace('.000', '');
}

async function podtls(ns: Namespace, ...args: string[]) {
  const argv = [process.execPath, 'dist/podtls.cjs', ...args, '-n', ns.name, '-o', 'json'];
  const { code, stdout, stderr } = await ns.cluster.attempt(argv);
  if (!stdout) throw new Error(stderr);
  return { code, ...JSON.parse(stdout) };
}

/** Both commands must fail, and name one of `reasons`: a problem may get worse while they run. Gives the output of `explain`. */
export async function expectUnhealthy(ns: Namespace, { metadata: { name } }: Manifest, ...reasons: string[]) {
  const [explained, status] = await Promise.all([podtls(ns, 'explain', name), podtls(ns, 'status')]);
  const reason = expect.toBeOneOf(reasons);
  expect(explained).toMatchObject({ code: 1, state: 'AtRisk', healthy: 'False' });
  expect(explained.problems).toContainEqual(expect.objectContaining({ reason }));
  expect(status).toMatchObject({ code: 1, healthy: false });
  expect(status.unhealthyPods).toContainEqual(expect.objectContaining({ name, reason }));
  return explained;
}

/** The exit code of `status` is not judged, since it also covers the classes of other tests. Gives the output of `explain`. */
export async function expectNoProblem(ns: Namespace, { metadata: { name } }: Manifest) {
  const [explained, status] = await Promise.all([podtls(ns, 'explain', name), podtls(ns, 'status')]);
  expect(explained).toMatchObject({ code: 0, state: 'Ready', problems: [] });
  expect(status.unhealthyPods.map((each) => each.name)).not.toContain(name);
  return explained;
}
