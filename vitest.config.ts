import { defineConfig } from 'vitest/config';
import { filesToSkip } from './test/support/needs-openssl.ts';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    exclude: filesToSkip(),
    // Most tests wait for a timer or a socket, so even two cores keep this many busy.
    maxWorkers: 8,
    // Importing the programs costs more than most files' tests, so a worker keeps its modules from file to file.
    isolate: false,
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});
