import { z } from 'zod';

/** The first problem, with the path to its field. */
export function describeIssue({ issues: [issue] }: z.ZodError, ...root: string[]): string {
  const path = z.core.toDotPath([...root, ...(issue?.path ?? [])]);
  return path ? `${path}: ${issue?.message}` : `${issue?.message}`;
}
