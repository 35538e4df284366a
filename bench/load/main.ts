/** Runs inside the cluster's network, and prints one line of JSON for each result. */
import { LOAD_BENCHMARKS } from '../options.ts';
import { failed, progress, type Result } from '../result.ts';
import { admit } from './admit.ts';
import { capacity } from './capacity.ts';
import { cold } from './cold.ts';
import { failover } from './failover.ts';
import { flood } from './flood.ts';
import { large } from './large.ts';
import { largest } from './largest.ts';
import { list } from './list.ts';
import { pkcs11 } from './pkcs11.ts';
import { scale } from './scale.ts';
import { stopServers } from './server.ts';
import { type NodeBinary, openStage, type Stage } from './stage.ts';
import { trust } from './trust.ts';
import { verdicts } from './verdicts.ts';
import { wake } from './wake.ts';

type Benchmark = (stage: Stage) => Promise<Result[]>;

/** A demonstration compares nothing between versions of Node, so it takes one after the other. */
function onEachNode(show: (stage: Stage, node: NodeBinary) => Promise<Result>): Benchmark {
  return async (stage) => {
    const results: Result[] = [];
    for (const node of stage.nodes) results.push(await show(stage, node).finally(stopServers));
    return results;
  };
}

const BENCHMARKS: Record<(typeof LOAD_BENCHMARKS)[number], Benchmark> = {
  admit,
  large: onEachNode(large),
  verdicts: onEachNode(verdicts),
  scale,
  pkcs11,
  cold,
  failover: onEachNode(failover),
  wake: onEachNode(wake),
  flood: onEachNode(flood),
  capacity: onEachNode(capacity),
  largest: onEachNode(largest),
  list: onEachNode(list),
  trust: onEachNode(trust),
};

const stage = await openStage(JSON.parse(process.argv[2] ?? ''));
for (const name of LOAD_BENCHMARKS.filter((each) => stage.names.includes(each))) {
  progress(name);
  const results = await BENCHMARKS[name](stage).catch((error) => [failed(name, error)]);
  await stopServers();
  for (const result of results) console.log(JSON.stringify(result));
}
process.exit(0);
