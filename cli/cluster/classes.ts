import type { CredentialClass } from '../../issuer/kube/resources.ts';

export interface Readiness {
  ready: boolean;
  reason: string;
  message: string;
}

export function readinessOf({ status }: CredentialClass): Readiness {
  const condition = status?.conditions?.find(({ type }) => type === 'Ready');
  const { reason = 'Unseen', message = 'no issuer has seen it yet: check that podtls-issuer runs' } = condition ?? {};
  return { ready: condition?.status === 'True', reason, message };
}
