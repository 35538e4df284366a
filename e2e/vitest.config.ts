import { readFileSync } from 'node:fs';
import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

const USUAL_SECONDS = 60;

/** A file states its length as `// Takes about 120 s.`, and may ask for a later place with `Starts as if it took 60 s`. */
function secondsOf({ moduleId }: TestSpecification): number {
  const text = readFileSync(moduleId, 'utf8');
  const stated = /Starts as if it took (\d+) s/.exec(text) ?? /Takes about (\d+) s/.exec(text);
  return Number(stated?.[1] ?? USUAL_SECONDS);
}

/** A long file that starts last ends the run late. */
class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    return files.toSorted((a, b) => secondsOf(b) - secondsOf(a));
  }
}

export default defineConfig({
  test: {
    dir: 'e2e',
    // The stress tests take the whole machine, so `npm run stress` runs them by themselves.
    ...(process.env.E2E_STRESS ? { include: ['stress/*.test.ts'] } : { exclude: ['stress/**'] }),
    setupFiles: ['e2e/support/setup.ts'],
    // Most tests only wait, so there can be more workers than cores.
    maxWorkers: Number(process.env.E2E_WORKERS ?? 4),
    sequence: { sequencer: LongestFirst },
    reporters: ['verbose'],
    testTimeout: 300_000,
    hookTimeout: 420_000,
  },
});
