/** The webhook's peak memory under the pods that cost it most, many at a time. */
import { INJECT_ANNOTATION } from '../../shared/contract/names.ts';
import type { Result } from '../result.ts';
import { inParallel } from '../sampling.ts';
import { memoryMiB } from '../usage.ts';
import { Client, expecting } from './client.ts';
import { FLEET_NAMESPACE } from './fleet.ts';
import { startWebhook } from './programs.ts';
import type { NodeBinary, Stage } from './stage.ts';

const AT_ONCE = 50;
const many = <T>(length: number, make: (index: number) => T): T[] => Array.from({ length }, (_, index) => make(index));
const containers = (count: number) => ({ containers: many(count, (index) => ({ name: `c${index}` })) });
const keyed = (count: number, value: unknown) => Object.fromEntries(many(count, (index) => [`key-${index}`, value]));
const mountPaths = (credentials: number, length: number) => ({
  annotations: Object.fromEntries(
    many(credentials, (n) => [`${n ? `c${n}.` : ''}podtls.io/mount-path`, `/${n}`.padEnd(length, 'x')]),
  ),
});

const [ADMITTED, REFUSED] = ['"patch"', '"allowed":false'];

/** A character past Latin-1 makes V8 keep the whole text in two bytes for each. */
const PODS = (): [answer: string, spec: object, metadata?: object][] => [
  [REFUSED, containers(5000), mountPaths(8, 1000)],
  [REFUSED, containers(256), mountPaths(8, 1000)],
  [ADMITTED, containers(256), mountPaths(1, 320)],
  [ADMITTED, { containers: [{ name: 'app', args: ['€'.padEnd(4_100_000, 'x')] }] }],
  [
    REFUSED,
    { containers: [{ name: 'app', env: [{ name: 'A', value: '€'.padEnd(4_100_000, 'x') }] }] },
    { annotations: { 'podtls.io/reload': 'exec:true' } },
  ],
  [REFUSED, { containers: [{ name: 'app', args: ['x'.repeat(18 * 2 ** 20)] }] }],
  [ADMITTED, containers(1), { labels: keyed(16_000, 'v'), managedFields: [{ fieldsV1: keyed(16_000, {}) }] }],
  [
    ADMITTED,
    {
      ...containers(1),
      volumes: many(9000, (n) => ({ name: `v${n}`, csi: { volumeAttributes: { [`k${n}`]: '€'.padEnd(380) } } })),
    },
  ],
  [REFUSED, { ...containers(1), volumes: many(1_000_000, () => ({})) }],
];

export async function large(stage: Stage, node: NodeBinary): Promise<Result> {
  const { server, peer } = await startWebhook(stage, node);
  const client = new Client(server.port, peer);
  const idleMiB = memoryMiB(server.pid, 'VmHWM');
  for (const [answer, spec, metadata = {}] of PODS()) {
    const annotations = { ...(metadata as { annotations?: object }).annotations, [INJECT_ANNOTATION]: 'true' };
    const object = { metadata: { ...metadata, annotations }, spec };
    const request = { uid: 'u', kind: { kind: 'Pod' }, namespace: FLEET_NAMESPACE, operation: 'CREATE', object };
    // Encoding the text anew for each call would stall this process, and the webhook drops a sender that stalls.
    const bodies = Array(AT_ONCE).fill(Buffer.from(JSON.stringify({ request })));
    await inParallel(bodies, AT_ONCE, async (body) => expecting(answer, await client.post('/mutate', body)));
  }
  const peakMiB = memoryMiB(server.pid, 'VmHWM');
  const limitMiB = stage.webhook.memoryLimitMiB;
  return {
    name: 'large',
    node: node.major,
    figures: { atOnce: AT_ONCE, idleMiB, peakMiB, limitMiB },
    budgets: { 'at most three quarters of its memory limit': peakMiB <= 0.75 * limitMiB },
  };
}
