import { Command } from 'commander';
import { runDemo } from './demo/demo.ts';

const program = new Command('podtls');
program
  .command('demo')
  .description('run the real webhook, issuer and sidecar on loopback, with a cluster in memory')
  .action(() => runDemo(console.log));
void program.parseAsync();
