// Takes about 320 s. These tests all wait for certificates to age, and so share one worker.
import { describe, vi } from 'vitest';
import { keptTests } from './support/kept-tests.ts';
import { rehearsalTests } from './support/rehearsal-tests.ts';
import { replacedTests } from './support/replaced-tests.ts';

vi.setConfig({ maxConcurrency: 20, testTimeout: 600_000 });

describe.concurrent('with no option but inject and a lifetime, through three lifetimes', () => {
  replacedTests();
  keptTests();
});
describe.concurrent('with the default lifetime', rehearsalTests);
