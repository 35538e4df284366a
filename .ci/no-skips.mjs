// Fails if a Vitest JSON report holds a test that did not run.
import { readFileSync } from 'node:fs';

const { testResults } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const skipped = testResults.flatMap(({ name, assertionResults }) =>
  assertionResults
    .filter(({ status }) => status !== 'passed' && status !== 'failed')
    .map(({ fullName }) => `${name}: ${fullName}`),
);
if (skipped.length > 0) {
  console.error(`These tests did not run, though all that they need is here:\n${skipped.join('\n')}`);
  process.exit(1);
}
