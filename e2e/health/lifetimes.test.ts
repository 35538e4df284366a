// Takes about 170 s.
import { describe, vi } from 'vitest';
import { rehearsalTests } from './support/rehearsal-tests.ts';

vi.setConfig({ testTimeout: 600_000 });

describe('with the default lifetime', rehearsalTests);
