import type { Reader } from './client.ts';

/** Makes each read once, since the pods of a workload have their namespace, classes and Services in common. */
export function sharingReads(client: Reader): Reader {
  const answers = new Map<string, Promise<unknown>>();
  const once = <T>(call: unknown[], read: () => Promise<T>): Promise<T> => {
    const key = JSON.stringify(call);
    if (!answers.has(key)) answers.set(key, read());
    return answers.get(key) as Promise<T>;
  };
  return {
    get: (...args) => once(['get', ...args], () => client.get(...args)),
    list: (resource, namespace, query, keep = () => true) =>
      once(['list', resource, namespace, query], () => client.list(resource, namespace, query)).then((all) =>
        all.filter(keep),
      ),
    optional: (right, answer) => client.optional(right, answer),
    missingRights: client.missingRights,
  };
}
