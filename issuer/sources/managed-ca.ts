import { z } from 'zod';
import { LIMITS } from '../../shared/contract/names.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { formatDuration } from '../../shared/values/duration.ts';
import { bundlePem } from '../../shared/x509/certificate.ts';
import { ManagedCa } from '../ca/managed/managed-ca.ts';
import { lifetime } from '../policy/fields.ts';
import { signLocally } from './local-signing.ts';
import type { Signer, SourceContext, SourceKind } from './source.ts';
import { SIGNER_DESCRIPTION } from './source.ts';

const MIN_CA_SECONDS = 4 * LIMITS.minLifetimeSeconds;

const managedCaSpec = z.object({
  lifetime: lifetime
    .refine((seconds) => seconds >= MIN_CA_SECONDS, `expected at least ${MIN_CA_SECONDS}s`)
    .prefault('3650d'),
});

function caSecretName(className: string): string {
  return `podtls-ca-${className}`;
}

export const managedCA: SourceKind<z.output<typeof managedCaSpec>> = {
  settings: managedCaSpec,
  description: { ...SIGNER_DESCRIPTION, managed: true },
  open,
};

function open(spec: () => z.output<typeof managedCaSpec>, context: SourceContext): Signer {
  const { className, clock } = context;
  const ca = new ManagedCa(context, caSecretName(className), className);
  return {
    delivers: 'certificates',
    async reconcile({ policy, annotations, recordedRoots, isTrustedByAll }) {
      const state = await ca.reconcile({
        lifetimeSeconds: spec().lifetime,
        maxLeafSeconds: policy.lifetime.max,
        annotations,
        recordedRoots,
        isTrustedByAll,
      });
      return { ...state, usable: ca.signer() !== undefined, signers: state.roots && bundlePem(state.roots) };
    },
    async sign(job) {
      const signer = ca.signer(job.probeRoot);
      if (!signer)
        throw new Refusal('ClassNotReady', `the CA of class ${className} has expired: see the class's Ready condition`);
      const longest = Math.floor(signer.longestLeafMs / 1000);
      if (job.request.wanted.lifetimeSeconds !== undefined && job.lifetimeSeconds > longest) {
        job.request.problems.push({
          reason: 'LifetimeCapped',
          message: `the lifetime is capped at ${formatDuration(longest)}, a quarter of spec.source.managedCA.lifetime of class ${className}`,
        });
      }
      return signLocally({ ...job, lifetimeSeconds: Math.min(job.lifetimeSeconds, longest) }, signer, clock.now());
    },
  };
}
