import { cpus } from 'node:os';
import { tools } from '../e2e/support/run.ts';
import { runLoad } from './load/outside.ts';
import { LOAD_BENCHMARKS, POD_BENCHMARKS, readOptions } from './options.ts';
import { runPods } from './pods/run.ts';
import { runProxy } from './proxy/run.ts';
import { type Result, summarize, toJson, toText } from './result.ts';
import { runSoak } from './sidecar/run.ts';

const options = readOptions(process.argv);
const wants = (names: readonly string[]): boolean => names.some((name) => options.names.includes(name));
const results: Result[] = [];

function report(result: Result): void {
  results.push(result);
  console.log(options.json ? toJson(result) : toText(result));
}

if (wants(['soak'])) await runSoak(options, report);
if (wants(['proxy'])) await runProxy(options, report);
if (wants([...LOAD_BENCHMARKS, ...POD_BENCHMARKS])) await tools('cluster');
if (wants(LOAD_BENCHMARKS)) await runLoad(options, report);
if (wants(POD_BENCHMARKS)) await runPods(options, report);

const machine = `${cpus().length} cores of ${cpus()[0]?.model}`;
const summary = summarize(results);
const lines = [...summary.missed.map((what) => `MISSED ${what}`), ...summary.failed.map((name) => `FAILED ${name}`)];
console.log(
  options.json ? toJson({ ...summary, machine }) : `\n${lines.join('\n') || 'No budget is missed.'}\nOn ${machine}.`,
);
process.exit(lines.length > 0 ? 1 : 0);
