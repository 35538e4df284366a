import type { V1CertificateSigningRequest } from '@kubernetes/client-node';
import { z } from 'zod';
import { ignoring } from '../../../kube/cluster.ts';
import { SIGNING_REQUESTS } from '../../../kube/resources.ts';
import { toBase64 } from '../../../kube/secrets.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import type { Signer, SourceKind, SourceRights } from '../source.ts';
import { SIGNER_DESCRIPTION, type SourceContext, unusable } from '../source.ts';
import { acceptAnswer, decodeAnswer, describeCondition, requestAnnotations, usageWords } from './check-answer.ts';
import type { SignerWatches } from './signer-client.ts';
import { SIGNER_TIMEOUT_MS, SignerClient, watchSigner } from './signer-client.ts';

const kubernetesCsrSpec = z.object({
  signerName: z
    .string()
    .trim()
    .refine(
      (name) => !/^(?:[^/]*\.)?kubernetes\.io\//i.test(name),
      'the kubernetes.io/* signers make API and kubelet credentials, and are refused',
    ),
});

const DECISIONS = ['Approved', 'Denied', 'Failed'];
/** The API's own bounds. */
const MIN_EXPIRATION_SECONDS = 600;
const MAX_EXPIRATION_SECONDS = 2 ** 31 - 1;

type Watches = SignerWatches<V1CertificateSigningRequest>;

const RIGHTS: SourceRights = {
  helmValue: 'signers.kubernetesCSR',
  verbs: {
    certificatesigningrequests: ['create', 'get', 'list', 'watch', 'delete'],
    'certificatesigningrequests/approval': ['update'],
    // cert-manager asks for `reference` before it signs with a namespaced Issuer.
    signers: ['approve', 'reference'],
  },
};

export const kubernetesCSR: SourceKind<z.output<typeof kubernetesCsrSpec>, Watches> = {
  settings: kubernetesCsrSpec,
  rights: RIGHTS,
  description: SIGNER_DESCRIPTION,
  watch(context) {
    const enabled = context.settings.csrSigners.length > 0;
    return watchSigner(enabled ? new SignerClient(context, SIGNING_REQUESTS, undefined, context.requeue) : undefined);
  },
  open,
};

function open(spec: () => z.output<typeof kubernetesCsrSpec>, context: SourceContext, { client }: Watches): Signer {
  const { cluster, settings, clock } = context;

  async function approve(created: V1CertificateSigningRequest): Promise<void> {
    const condition = {
      type: 'Approved',
      status: 'True',
      reason: 'PodtlsPolicy',
      message: "the names were checked against the pod's class",
    };
    let current: V1CertificateSigningRequest | undefined = created;
    // A conflict means that someone else wrote first, perhaps to approve or deny the request. That decision is kept.
    for (let tries = 0; tries < 3 && current; tries++) {
      const others = current.status?.conditions ?? [];
      if (others.some(({ type }) => DECISIONS.includes(type))) return;
      const approved = { ...current, status: { conditions: [...others, condition] } };
      if (await cluster.replace(SIGNING_REQUESTS, approved, 'approval').catch(ignoring(409))) return;
      current = await cluster.get(SIGNING_REQUESTS, { name: created.metadata?.name ?? '' });
    }
  }

  return {
    delivers: 'certificates',
    async reconcile({ policy }) {
      const { signerName } = spec();
      if (!settings.csrSigners.includes(signerName)) {
        return unusable(
          'SourceDisabled',
          `the issuer may not use the signer ${signerName}: add it to the Helm value ${RIGHTS.helmValue}`,
        );
      }
      if (policy.additionalTrust.length === 0) {
        return unusable(
          'TrustMissing',
          "a CertificateSigningRequest returns no CA: name the signer's roots in spec.additionalTrust",
        );
      }
      return { usable: true, roots: [] };
    },

    async sign(job, signal) {
      const { signerName } = spec();
      const signer = `the signer ${signerName}`;
      const expirationSeconds = Math.min(Math.max(job.lifetimeSeconds, MIN_EXPIRATION_SECONDS), MAX_EXPIRATION_SECONDS);
      const answer = await client?.submit(
        {
          request: {
            spec: { signerName, request: toBase64(job.csr.pem()), usages: usageWords(job), expirationSeconds },
          },
          annotations: requestAnnotations(job),
          approve,
          read: ({ status }) => {
            const end = status?.conditions?.find(({ type }) => type === 'Denied' || type === 'Failed');
            if (!end) return status?.certificate;
            if (end.type === 'Denied')
              throw new Refusal('SignerDenied', `the request to ${signer} was denied: ${describeCondition(end)}`);
            throw new Refusal('SignerFailed', `${signer} failed: ${describeCondition(end)}`);
          },
          silence: () =>
            new Refusal(
              'SignerTimeout',
              `${signer} did not answer within ${SIGNER_TIMEOUT_MS / 1000}s: check that its controller runs`,
            ),
        },
        job.request,
        signal,
      );
      return acceptAnswer(job, decodeAnswer(answer ?? '', signer), job.request.trust.roots, signer, clock.now());
    },
  };
}
