import { z } from 'zod';
import { CERTIFICATE_REQUESTS, type CertificateRequest, readyCondition } from '../../../kube/resources.ts';
import { toBase64 } from '../../../kube/secrets.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { isSelfSigned } from '../../ca/imported/tls-secret.ts';
import { objectName } from '../../policy/fields.ts';
import type { Signer, SourceKind, SourceRights } from '../source.ts';
import { SIGNER_DESCRIPTION, type SourceContext, unusable } from '../source.ts';
import { acceptAnswer, decodeAnswer, describeCondition, requestAnnotations, usageWords } from './check-answer.ts';
import { LearnedRoots } from './learned-roots.ts';
import type { SignerWatches } from './signer-client.ts';
import { SIGNER_TIMEOUT_MS, SignerClient, watchSigner } from './signer-client.ts';

const certManagerSpec = z.object({
  issuerRef: z.object({
    name: objectName,
    kind: z.string().default('Issuer'),
    group: z.string().default('cert-manager.io'),
  }),
});

type Watches = SignerWatches<CertificateRequest>;

const RIGHTS: SourceRights = {
  helmValue: 'signers.certManager',
  verbs: { certificaterequests: ['create', 'list', 'watch', 'delete'] },
};

export const certManager: SourceKind<z.output<typeof certManagerSpec>, Watches> = {
  settings: certManagerSpec,
  rights: RIGHTS,
  description: SIGNER_DESCRIPTION,
  watch(context) {
    const { certManager: enabled, namespace } = context.settings;
    return watchSigner(
      enabled ? new SignerClient(context, CERTIFICATE_REQUESTS, namespace, context.requeue) : undefined,
    );
  },
  open,
};

function open(spec: () => z.output<typeof certManagerSpec>, context: SourceContext, { client }: Watches): Signer {
  const { clock, className } = context;
  const learned = new LearnedRoots(context);

  return {
    delivers: 'certificates',
    async reconcile() {
      if (!client)
        return unusable(
          'SourceDisabled',
          `the issuer may not use cert-manager: set the Helm value ${RIGHTS.helmValue}`,
        );
      const { synced, failure = 'the first list is still on its way' } = client.informer;
      if (!synced)
        return unusable(
          'SourceUnavailable',
          `CertificateRequests cannot be listed (${failure}): check that cert-manager is installed`,
        );
      await learned.adopt();
      return { usable: true, roots: learned.read() };
    },

    async sign(job, signal) {
      const { issuerRef } = spec();
      const signer = `${issuerRef.kind} ${issuerRef.name}`;
      const answer = await client?.submit(
        {
          request: {
            spec: {
              issuerRef,
              request: toBase64(job.csr.pem()),
              usages: usageWords(job),
              duration: `${job.lifetimeSeconds}s`,
              isCA: false,
            },
          },
          annotations: requestAnnotations(job),
          read: (request) => readStatus(request, signer),
          silence: (last) => {
            const pending = readyCondition(last?.status);
            const why = pending
              ? describeCondition(pending)
              : 'check that cert-manager runs, and that something approves the request';
            return new Refusal('SignerTimeout', `${signer} did not answer within ${SIGNER_TIMEOUT_MS / 1000}s: ${why}`);
          },
        },
        job.request,
        signal,
      );
      const returned = answer?.ca ? decodeAnswer(answer.ca, signer) : [];
      const trusted = job.request.trust.roots;
      // Some issuers return an intermediate as their CA. It completes the chain, but OpenSSL takes it for no root.
      const roots = [...trusted, ...returned.filter(isSelfSigned)];
      if (roots.length === 0) {
        throw new Refusal(
          'SignerAnswerInvalid',
          `${signer} returns no root CA: name its roots in spec.additionalTrust of class ${className}`,
        );
      }
      const certificates = [...decodeAnswer(answer?.certificate ?? '', signer), ...returned];
      const accepted = acceptAnswer(job, certificates, roots, signer, clock.now());
      const root = returned.find((each) => isSelfSigned(each) && accepted.path.at(-1)?.raw.equals(each.raw));
      if (!root) return accepted;
      await learned.add(root);
      if (trusted.some((each) => accepted.path.some(({ raw }) => raw.equals(each.raw)))) return accepted;
      // Neither this pod nor its peers trust that root yet. They get it first, and this pod asks again at once.
      throw new Refusal('ClassNotReady', `class ${className} is publishing a root that ${signer} has just returned`);
    },
  };
}

/** `Ready=False` with the reason `Pending` is no failure. */
function readStatus({ status }: CertificateRequest, signer: string): CertificateRequest['status'] {
  for (const condition of status?.conditions ?? []) {
    const { type, reason } = condition;
    const verdict = condition.status === 'True' ? type : type === 'Ready' && reason;
    if (verdict === 'Denied')
      throw new Refusal('SignerDenied', `the request to ${signer} was denied: ${describeCondition(condition)}`);
    if (verdict === 'Failed' || verdict === 'InvalidRequest')
      throw new Refusal('SignerFailed', `${signer} failed: ${describeCondition(condition)}`);
  }
  return status?.certificate ? status : undefined;
}
