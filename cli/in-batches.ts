/** Few enough that the API server does not throttle one user. */
const AT_ONCE = 8;

/** `Promise.all`, for work that calls the API server. */
export async function inBatches<T, Result>(items: T[], work: (item: T) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  for (let start = 0; start < items.length; start += AT_ONCE)
    results.push(...(await Promise.all(items.slice(start, start + AT_ONCE).map(work))));
  return results;
}
