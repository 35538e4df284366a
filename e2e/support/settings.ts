import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CLUSTER_DIR = fromRunner('CLUSTER_DIR');
/** Emptied at the start of each run. */
export const RUN_DIR = `${CLUSTER_DIR}.run`;
/** Shared by all runs on the machine. */
export const CACHE_DIR = fromRunner('E2E_CACHE');
export const NODE_VERSION = Number(process.env.E2E_NODE ?? 24);

function fromRunner(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: start these tests with "npm run e2e"`);
  return value;
}
