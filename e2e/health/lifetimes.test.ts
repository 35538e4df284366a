// Takes about 480 s. These tests all wait for certificates to age, and so share one worker.
// Starts as if it took 140 s: its pods must be replaced in time, and the presets' servers first use up a small machine.
import { describe, vi } from 'vitest';
import { keptTests } from './support/kept-tests.ts';
import { rehearsalTests } from './support/rehearsal-tests.ts';
import { replacedTests } from './support/replaced-tests.ts';

vi.setConfig({ maxConcurrency: 20, testTimeout: 900_000 });

describe.concurrent('with no option but inject and a lifetime, through three lifetimes', () => {
  replacedTests();
  keptTests();
});
describe.concurrent('with the default lifetime', rehearsalTests);
