import { Argument, Command, InvalidArgumentError } from 'commander';

/** These start real pods. */
export const POD_BENCHMARKS = ['start', 'sidecar'] as const;
/** These load a server with simulated pods. `verdicts` is early, because it wants new pods, and the last two leave the cluster large. */
export const LOAD_BENCHMARKS = [
  'admit',
  'large',
  'verdicts',
  'scale',
  'pkcs11',
  'cold',
  'failover',
  'wake',
  'flood',
  'capacity',
  'largest',
  'trust',
  'list',
] as const;
/** `soak` and `proxy` need no cluster. */
const ALL = ['soak', ...POD_BENCHMARKS, ...LOAD_BENCHMARKS, 'proxy'];
/** The others only give figures, for sizing a deployment. */
const WITH_BUDGETS = ['admit', 'large', 'sidecar', 'soak', 'cold', 'trust', 'start', 'verdicts', 'proxy', 'list'];

export interface Options {
  names: string[];
  json?: boolean;
  node: number[];
  pods: number;
  rounds: number;
  requests: number;
  idle: number;
  profile?: string;
}

export function readOptions(argv: string[]): Options {
  const command = new Command('npm run bench --')
    .addArgument(new Argument('[name...]', 'what to run; by default those that have a budget').choices(ALL))
    .option('--json', 'one line of JSON for each result, then one that sums them up')
    .option('--node <majors>', 'versions of Node to measure', (text) => text.split(',').map(atLeast(20)), [24])
    .option(
      '--pods <count>',
      'simulated pods; `scale` compares with a tenth of them, and `largest` and `list` have four times as many',
      atLeast(100),
      5000,
    )
    .option('--rounds <count>', 'interleaved runs for each median; `scale` and `list` take at most 3', atLeast(1), 5)
    .option(
      '--requests <count>',
      'requests in one run of `admit` or `pkcs11`; `flood` takes a twentieth',
      atLeast(100),
      5000,
    )
    .option(
      '--idle <seconds>',
      'how long `sidecar` and `verdicts` watch idle pods; `scale` takes a tenth',
      atLeast(10),
      65,
    )
    .option('--profile <folder>', "write the issuer's and the webhook's CPU profiles there")
    .parse(argv);
  return { ...command.opts<Omit<Options, 'names'>>(), names: command.args.length > 0 ? command.args : WITH_BUDGETS };
}

function atLeast(least: number): (text: string) => number {
  return (text) => {
    if (!/^\d+$/.test(text) || Number(text) < least)
      throw new InvalidArgumentError(`Expected a whole number of at least ${least}.`);
    return Number(text);
  };
}
