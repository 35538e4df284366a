/** What a class must allow before a name is given. */

import { Refusal } from '../../shared/contract/refusal.ts';
import { quote } from '../../shared/values/errors.ts';
import { isInRange, matchesPattern } from '../policy/patterns.ts';
import type { Permission, Policy } from '../policy/policy.ts';
import { type Name, type NameContext, toName } from './name.ts';

export function lacksPermission({ name, allow }: Policy, permission: Permission, what: string): Refusal | undefined {
  if (allow.names.includes(permission)) return undefined;
  return new Refusal(
    'NameNotAllowed',
    `class ${name} does not allow ${what}: add "${permission}" to its spec.allow.names`,
  );
}

/** For an address that a namespace's editors can choose, directly or through a controller that copies it into a status. */
export function byPattern(
  address: string,
  origin: string,
  { pod, policy, domains }: Omit<NameContext, 'facts'>,
): Name | Refusal {
  const refuse = (why: string): Refusal => new Refusal('NameNotAllowed', `${quote(address)} (${origin}) ${why}`);
  const name = toName(address, origin);
  if (!name) return refuse('is neither a host name nor an IP address; wildcards are never issued');
  const { value } = name;
  if (name.type === 'ip') {
    return policy.allow.ipRanges.some((range) => isInRange(range, value))
      ? name
      : refuse(`is not allowed by class ${policy.name}: add a range for it to spec.allow.ipRanges`);
  }
  if (['svc', domains.cluster].some((suffix) => `.${value}`.endsWith(`.${suffix}`))) {
    return refuse('is a name inside the cluster, which no pattern can allow: ask for it with service=NAME');
  }
  if (!policy.allow.dnsPatterns.some((pattern) => matchesPattern(pattern, value, pod.namespace))) {
    return refuse(`is not allowed by class ${policy.name}: add a pattern for it to spec.allow.dnsPatterns`);
  }
  return value.includes('.') ? name : { ...name, ephemeral: true };
}
