/** From the creation of a pod to the start of its app. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Manifest } from '../../e2e/support/api.ts';
import { eventually } from '../../e2e/support/eventually.ts';
import type { Namespace } from '../../e2e/support/namespace.ts';
import type { Options } from '../options.ts';
import type { Result } from '../result.ts';
import { interleaved, percentile } from '../sampling.ts';
import type { Makers } from './contenders.ts';

const BASELINE = 0;
/** The kubelet lists its containers this often. */
const RELIST_MS = 1000;

export async function start(namespace: Namespace, makers: Makers, { node: nodes, rounds }: Options): Promise<Result[]> {
  const warnings = new Map<number, number>();
  const times = new Map([BASELINE, ...nodes].map((node): [number, number[]] => [node, []]));
  const starts = 2 * rounds - 1;
  // The pods stay, since a kubelet that is taking one down is slower to start the next.
  const medianOf = await interleaved([BASELINE, ...nodes], starts, async (node, round) => {
    // The last pod turned ready at a relist. Real pods come at any moment between two, and some moments cost a second.
    await sleep((round / starts) * RELIST_MS);
    const name = `start-${node}-${round}`;
    // The clock starts before the manifest is made, because making it is what calls the webhook.
    const created = Date.now();
    const manifest = node === BASELINE ? makers.baseline(name) : await makers.injected(name, node);
    const seconds = ((await appStart(namespace, manifest)) - created) / 1000;
    const events = (await namespace.events(name)).filter(({ type }) => type === 'Warning');
    warnings.set(node, (warnings.get(node) ?? 0) + events.length);
    times.get(node)?.push(seconds);
    return { seconds };
  });

  return nodes.map((node) => {
    const [{ seconds }, baseline] = [medianOf(node), medianOf(BASELINE)];
    const ratioToBaseline = seconds / baseline.seconds;
    const [p90Seconds = 0, baselineP90Seconds = 0] = [node, BASELINE].map((each) =>
      percentile(times.get(each) ?? [], 0.9),
    );
    const p90Ratio = p90Seconds / baselineP90Seconds;
    const warningEvents = warnings.get(node) ?? 0;
    return {
      name: 'start',
      node,
      figures: {
        seconds,
        baselineSeconds: baseline.seconds,
        ratioToBaseline,
        p90Seconds,
        baselineP90Seconds,
        p90Ratio,
        warningEvents,
      },
      budgets: {
        'at most 1.15 times a do-nothing sidecar at the median': ratioToBaseline <= 1.15,
        'at most 1.15 times a do-nothing sidecar at the 90th percentile': p90Ratio <= 1.15,
      },
    };
  });
}

/** By the time stamp of the app's first line of log: the pod's status has whole seconds only. */
async function appStart(namespace: Namespace, manifest: Manifest): Promise<number> {
  const { name } = manifest.metadata;
  await namespace.create(manifest);
  await namespace.ready(name);
  return eventually(async () => {
    const log: string = await namespace.get('Pod', `${name}/log`, { container: 'app', timestamps: true });
    if (!log) throw new Error(`the app of ${name} has printed nothing`);
    return Date.parse(log.split(' ')[0] ?? '');
  });
}
