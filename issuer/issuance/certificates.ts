/** X.509 certificates for keys that the pod makes. Their sources differ only in who signs. */

import type { Grant, Subject } from '../../shared/contract/protocol.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { formatDuration } from '../../shared/values/duration.ts';
import type { Usage } from '../../shared/x509/profile.ts';
import { listNames } from '../../shared/x509/profile.ts';
import { needsPodIPs } from '../names/headless.ts';
import { hostSubjects } from '../names/hosts.ts';
import type { IssuanceRequest } from '../names/request.ts';
import { byType, checkEntries, namesFor } from '../names/resolve.ts';
import { commonNameFor } from '../policy/common-name.ts';
import { attributesFor } from '../policy/subject.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { Signer } from '../sources/source.ts';
import { audit } from './audit.ts';
import type { CredentialKind } from './kind.ts';
import { refuseOptions } from './kind.ts';
import { checkProxy, clientRulesFor } from './proxy.ts';

type Approved = { grant: Extract<Grant, { kind: 'certificates' }> };

const MAX_TRUST_CHECK_SECONDS = 60;

export function certificates(signer: Signer, { settings, auditLog }: Runtime): CredentialKind<Subject[], Approved> {
  return {
    resolveNames(request) {
      const { hosts } = request.wanted;
      if (!hosts) return [podSubject(request)];
      if (settings.hosts) return hostSubjects(hosts, request);
      throw new Refusal(
        'OptionNotSupported',
        'the issuer may not read lists of hosts: set the Helm value hosts.enabled',
      );
    },
    checkOptions(request) {
      refuseOptions(request, 'kerberosServices');
      checkUsages(request);
      checkProxy(request, usagesFor(request));
    },
    approve: (request, subjects) => ({
      grant: { kind: 'certificates', subjects, usages: usagesFor(request), clientRules: clientRulesFor(request) },
    }),
    async deliver(request, { grant: { usages } }, csrs, signal) {
      const { probeRoot } = request.wanted;
      const lifetimeSeconds = Math.min(lifetimeFor(request), probeRoot ? MAX_TRUST_CHECK_SECONDS : Infinity);
      const signing = csrs.map(async ({ csr, subject }) => {
        const job = { request, csr, identity: subject, usages, lifetimeSeconds, probeRoot };
        const { chain, serial, notAfter } = await signer.sign(job, signal);
        const fields = {
          host: subject.host,
          probeRoot,
          serial,
          names: listNames(subject),
          notAfter: new Date(notAfter),
        };
        audit(auditLog, request, fields, 'certificate issued');
        return chain;
      });
      return { kind: 'certificates', chains: await Promise.all(signing) };
    },
  };
}

function podSubject(request: IssuanceRequest): Subject {
  const { pod, podIPs, entries, policy } = request;
  checkEntries(entries, policy);
  const isFresh = pod.ips.length > 0 && podIPs.every((ip) => pod.ips.includes(ip));
  if (!isFresh && needsPodIPs(request)) {
    throw new Refusal(
      'WaitingForPodIP',
      "the API server does not have the pod's present IPs yet. If this lasts, check that the node's kubelet reaches the API server",
    );
  }
  const attributes = attributesFor(policy.subject, pod.namespace);
  return { attributes, commonName: commonNameFor(policy.commonName, pod), ...byType(namesFor(request)) };
}

function checkUsages({ wanted, policy }: IssuanceRequest): void {
  const refused = wanted.usages?.find((usage) => !policy.usages.includes(usage));
  if (!refused) return;
  throw new Refusal(
    'UsageNotAllowed',
    `class ${policy.name} does not allow the usage ${refused}: add it to its spec.usages`,
  );
}

function usagesFor({ wanted, policy }: IssuanceRequest): Usage[] {
  return policy.usages.filter((usage) => wanted.usages?.includes(usage) ?? true).sort();
}

function lifetimeFor({ wanted, policy: { name, lifetime }, problems }: IssuanceRequest): number {
  const seconds = wanted.lifetimeSeconds ?? lifetime.default;
  if (seconds <= lifetime.max) return seconds;
  problems.push({
    reason: 'LifetimeCapped',
    message: `the lifetime ${formatDuration(seconds)} is capped at ${formatDuration(lifetime.max)} by spec.lifetime.max of class ${name}`,
  });
  return lifetime.max;
}
