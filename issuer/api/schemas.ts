/** The bodies of the `/v1` calls. Unknown fields are dropped, since a newer sidecar may send some. */

import { z } from 'zod';
import { kerberosService } from '../../shared/annotations/values.ts';
import { TRUST_CHECK_RESULTS } from '../../shared/contract/app-report.ts';
import { LIMITS } from '../../shared/contract/names.ts';
import {
  APP_PHASES,
  type CredentialCall,
  type EvictionCall,
  MAX_REPORT_DELAY_MS,
  MAX_WAIT_SECONDS,
  type OfferCall,
  type ReloadCall,
  type ServedCall,
} from '../../shared/contract/protocol.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { isDnsLabel, isObjectName } from '../../shared/values/dns.ts';
import { canonicalIp } from '../../shared/values/ip.ts';
import { describeIssue } from '../../shared/values/schema-issue.ts';
import { USAGES } from '../../shared/x509/profile.ts';
import { appReport } from '../cache/record.ts';
import { parsed } from '../policy/fields.ts';

export const MAX_BODY_BYTES = 2 ** 20;
const MAX_CSR_LENGTH = 100_000;

const credential = z.string().refine(isDnsLabel, 'expected a DNS label');
const name = z.string().refine(isObjectName, 'expected a Kubernetes name');

const ask = z.object({
  request: z.object({
    credential,
    class: name,
    names: z.array(z.string().max(300)).max(LIMITS.nameEntries),
    lifetimeSeconds: z.int().min(LIMITS.minLifetimeSeconds).optional(),
    usages: z.array(z.enum(USAGES)).min(1).max(USAGES.length).optional(),
    trustOnly: z.boolean().optional(),
    kerberosServices: z.array(parsed(kerberosService)).min(1).max(LIMITS.kerberosServices).optional(),
    hosts: name.optional(),
    evict: z.boolean().optional(),
    proxy: z.boolean().optional(),
    proxyClients: z.boolean().optional(),
    probeRoot: z.string().min(1).max(64).optional(),
  }),
  podIPs: z.array(z.string().transform(canonicalIp).pipe(z.string('expected an IP address'))).max(8),
  renewal: z.boolean().optional(),
});

export const offerCall: z.ZodType<OfferCall> = ask.extend({
  known: z.string().max(128).optional(),
  waitSeconds: z
    .number()
    .min(0)
    .transform((seconds) => Math.min(seconds, MAX_WAIT_SECONDS))
    .optional(),
  appPhase: z.enum(APP_PHASES).optional(),
  // A report that cannot be read must not stop the renewals.
  report: appReport.optional().catch(undefined),
  reportDelayMs: z
    .number()
    .min(0)
    .transform((ms) => Math.min(ms, MAX_REPORT_DELAY_MS))
    .optional(),
  trust: z
    .object({
      addedAt: z.number().min(0).max(2.5e14).optional(),
      loaded: z.boolean(),
      // A newer sidecar may know more results.
      probe: z.enum(TRUST_CHECK_RESULTS).catch('unknown').optional(),
    })
    .optional(),
});

export const credentialCall: z.ZodType<CredentialCall> = ask.extend({
  csrs: z
    .array(z.object({ host: z.string().max(253).optional(), csr: z.string().max(MAX_CSR_LENGTH) }))
    .max(LIMITS.csrsPerRequest)
    .optional(),
});

export const servedCall: z.ZodType<ServedCall> = z.object({
  credential,
  port: z.int().min(1).max(65_535),
  stale: z.boolean(),
  silent: z.boolean().optional(),
});

export const reloadCall: z.ZodType<ReloadCall> = z.object({ credential, failure: z.string().max(4096).optional() });

export const evictionCall: z.ZodType<EvictionCall> = z.object({ credential });

export function readBody<T>(schema: z.ZodType<T>, body: unknown): T {
  const result = schema.safeParse(body);
  if (!result.success) throw new Refusal('MalformedRequest', describeIssue(result.error, 'body'));
  return result.data;
}
