/** A CredentialClass's spec, checked and with its defaults. Each source checks its own part. */

import { z } from 'zod';
import type { NamePermission } from '../../shared/annotations/name-entry.ts';
import { NAME_PERMISSIONS } from '../../shared/annotations/name-entry.ts';
import { kerberosService } from '../../shared/annotations/values.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { unique } from '../../shared/values/list.ts';
import { describeIssue } from '../../shared/values/schema-issue.ts';
import { USAGES } from '../../shared/x509/profile.ts';
import { DEFAULT_COMMON_NAME, parseCommonNameTemplate } from './common-name.ts';
import { lifetime, objectName, parsed } from './fields.ts';
import { parseDnsPattern, parseIpRange } from './patterns.ts';
import { labelSelector } from './selector.ts';
import { subjectTemplates } from './subject.ts';

export type Permission = NamePermission | 'hosts';
export const PERMISSIONS: Permission[] = [...NAME_PERMISSIONS, 'hosts'];

const DAY = 86_400;
/** The KDC's own services: their keys would give a pod the realm. */
const RESERVED_SERVICES = ['k', 'kadmin', 'kiprop', 'krbtgt'];

const allow = z.strictObject({
  names: z.array(z.enum(PERMISSIONS)).default(['pod', 'services', 'spiffe']),
  dnsPatterns: z.array(parsed(parseDnsPattern)).default([]),
  ipRanges: z.array(parsed(parseIpRange)).default([]),
  shortNames: z.boolean().default(false),
  kerberosServices: z
    .array(
      parsed(kerberosService).refine(
        (name) => !RESERVED_SERVICES.includes(name.toLowerCase()),
        "this service is the KDC's own",
      ),
    )
    .default(['HTTP']),
});

/** In seconds. `max` caps `default`, and follows it where it is not given. */
const lifetimes = z.strictObject({ default: lifetime.optional(), max: lifetime.optional() }).transform((given) => {
  const max = given.max ?? Math.max(given.default ?? 0, 7 * DAY);
  return { default: Math.min(given.default ?? DAY, max), max };
});

export const classSpec = z.strictObject({
  namespaceSelector: labelSelector,
  allow: allow.prefault({}),
  commonName: parsed(parseCommonNameTemplate).prefault(DEFAULT_COMMON_NAME),
  subject: subjectTemplates.prefault({}),
  lifetime: lifetimes.prefault({}),
  usages: z
    .array(z.enum(USAGES))
    .min(1)
    .transform(unique)
    .prefault([...USAGES]),
  additionalTrust: z
    .array(z.strictObject({ configMapName: objectName, key: z.string().default('ca.crt') }))
    .default([]),
  trust: z
    .strictObject({ namespaceSelector: labelSelector.optional(), clusterTrustBundle: z.boolean().default(false) })
    .prefault({}),
  source: z.record(z.string(), z.unknown()),
});

export type Policy = z.output<typeof classSpec> & { name: string };

export function parsePolicy(name: string, spec: unknown): Policy {
  const result = classSpec.safeParse(spec);
  if (!result.success) throw new InvalidValue(describeIssue(result.error, 'spec'));
  return { ...result.data, name };
}
