/** All that the podtls command may use of the issuer: its pure rules, so that both judge a pod alike. */
export type { NameFacts } from './cache/facts.ts';
export { type Pod, trimNamespace, trimNode, trimPod, trimService } from './cache/objects.ts';
export { type CredentialRecord, PROBLEM_STATUS, recordOf } from './cache/record.ts';
export { SelectorIndex } from './cache/selector-index.ts';
export { EVENT_TYPES } from './events/reasons.ts';
export { ISSUER_FAULT_MAX_AGE_MS } from './events/replica-problem-reporter.ts';
export { NAME_RESOLVERS } from './names/kinds/table.ts';
export type { Name, NameContext } from './names/name.ts';
export { entryRefusal, resolveEntry, resolveNames } from './names/resolve.ts';
export { sharesTrustWith } from './policy/access.ts';
export { isOptedIn } from './policy/opt-in.ts';
export { PERMISSIONS, type Policy, parsePolicy } from './policy/policy.ts';
export { selects } from './policy/selector.ts';
export { type Domains, domainsOf } from './runtime/settings.ts';
export { describeSource, parseSource } from './sources/table.ts';
export { overdueAt } from './verdict/times.ts';
export { isBehind } from './verdict/trust.ts';
export { BEHIND_CAUSES, breakageOf, trustStaleMessage } from './verdict/trust-messages.ts';
