import { Refusal } from '../../../shared/contract/refusal.ts';
import { quote } from '../../../shared/values/errors.ts';
import { canonicalIp } from '../../../shared/values/ip.ts';
import type { NameContext, NameResolver, Resolved } from '../name.ts';
import { byPattern } from '../permissions.ts';

export const dns: NameResolver = { resolve: literalHostName, reads: [] };

/** A pod may be called 192.0.2.1, and `dns={pod}` must not then do what needs the permission `ip`. */
function literalHostName(context: NameContext, value: string): Resolved {
  if (!canonicalIp(value)) return [byPattern(value, 'asked for by name', context)];
  return [new Refusal('NameNotAllowed', `${quote(value)} is an IP address, not a host name: ask for it with ip=`)];
}
