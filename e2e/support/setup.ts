import { afterAll, aroundEach, type RunnerTask } from 'vitest';
import { fileScope, Scope, testScope } from './scope.ts';

aroundEach(async (runTest, { task }) => {
  const scope = new Scope();
  try {
    await testScope.run(scope, runTest);
    if (task.result?.state === 'fail') await printReports(task, [scope, fileScope]);
  } finally {
    await scope.close();
  }
});

// biome-ignore lint/correctness/noEmptyPattern: Vitest reads the pattern to learn which fixtures a hook wants
afterAll(async ({}, file) => {
  if (hasFailedHook(file as RunnerTask)) await printReports(file as RunnerTask, [fileScope]);
  await fileScope.close();
});

function hasFailedHook(task: RunnerTask): boolean {
  return task.type === 'suite' && (Boolean(task.result?.errors?.length) || task.tasks.some(hasFailedHook));
}

async function printReports(task: RunnerTask, scopes: Scope[]): Promise<void> {
  const reports = scopes.flatMap((scope) => scope.reports);
  const texts = await Promise.all(reports.map((report) => report().catch((error) => `No report: ${error}`)));
  console.error([`The cluster after "${task.name}" failed:`, ...texts].join('\n\n'));
}
