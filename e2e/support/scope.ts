import { AsyncLocalStorage } from 'node:async_hooks';

/** What a test, or a file, has set up: how to describe it after a failure, and how to remove it. */
export class Scope {
  readonly reports: (() => Promise<string>)[] = [];
  readonly cleanups: (() => unknown)[] = [];

  async close(): Promise<void> {
    const errors: unknown[] = [];
    for (const cleanup of this.cleanups.splice(0).reverse()) {
      try {
        await cleanup();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
  }
}

export const fileScope = new Scope();
/** Follows the asynchronous calls of one test, so that concurrent tests are told apart. */
export const testScope = new AsyncLocalStorage<Scope>();

/** Runs `cleanup` after the current test, or, outside a test, after the file. */
export function defer(cleanup: () => unknown): void {
  (testScope.getStore() ?? fileScope).cleanups.push(cleanup);
}

export function reportOnFailure(report: () => Promise<string>): void {
  (testScope.getStore() ?? fileScope).reports.push(report);
}
