import { existsSync } from 'node:fs';

const CONTENTS = {
  PODTLS_CORPUS: 'pods.jsonl, a file of public pod specs',
  PODTLS_CRDS: 'a folder with certificaterequests.yaml and podlisteners.yaml',
};

/** The path of data that the project does not ship. Without it, says so: use it as `test.skipIf(!path)`. */
export function outsideData(variable: keyof typeof CONTENTS): string | undefined {
  const path = process.env[variable];
  if (path && !existsSync(path)) throw new Error(`${variable} names ${path}, which does not exist`);
  // Not console.warn, whose output Vitest drops when it skips a whole file.
  if (!path) process.stderr.write(`\nSKIPPING TESTS: set ${variable} to the path of ${CONTENTS[variable]}.\n\n`);
  return path || undefined;
}
