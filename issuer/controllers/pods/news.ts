/** What one replica has learned about a credential, and its pod's record lacks. Pure functions. */
import { isDeepStrictEqual } from 'node:util';
import type { CredentialFacts } from '../../cache/record.ts';

export interface News {
  /** A fact that is undefined takes the stored one away. */
  facts: CredentialFacts;
  storeAt: number;
}

/** Undefined if there is nothing to store. */
export function addNews(
  earlier: News | undefined,
  learned: CredentialFacts,
  stored: CredentialFacts,
  now: number,
  delayMs: number,
): News | undefined {
  // Through JSON, as the record stores them.
  const plain = Object.entries(learned).map(([key, value]) => [key, value && JSON.parse(JSON.stringify(value))]);
  if (!earlier && plain.every(([key, value]) => isDeepStrictEqual(value, Reflect.get(stored, key)))) return undefined;
  const facts: CredentialFacts = { ...earlier?.facts, ...Object.fromEntries(plain) };
  if (learned.report) {
    const same = [stored, earlier?.facts].find((each) => isDeepStrictEqual(each?.report, facts.report));
    facts.reportedAt = same ? same.reportedAt : Math.round(now);
  }
  // Only a newer report puts off the write of an older one.
  const isPutOff = !earlier || Object.keys(withoutReport(facts)).length === 0;
  return { facts, storeAt: isPutOff ? now + delayMs : Math.min(now + delayMs, earlier.storeAt) };
}

/**
 * What is left of `news` once the record has changed from `before` to `after`. A sidecar takes a changed report to any
 * replica, so the one that it has left must not store the older report over it.
 */
export function withoutOlderReport(
  news: News,
  before: CredentialFacts | undefined,
  after: CredentialFacts | undefined,
): News | undefined {
  const { reportedAt = 0 } = after ?? {};
  // A stored time that has not changed may be a wrong one, and must not keep reports out for ever.
  const isNewer = reportedAt !== before?.reportedAt && reportedAt > (news.facts.reportedAt ?? Infinity);
  if (!isNewer && !isDeepStrictEqual(after?.report, news.facts.report)) return news;
  const facts = withoutReport(news.facts);
  return Object.keys(facts).length > 0 ? { ...news, facts } : undefined;
}

function withoutReport({ report: _report, reportedAt: _reportedAt, ...others }: CredentialFacts): CredentialFacts {
  return others;
}
