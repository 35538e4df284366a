/** The steps that an offer and an issuance share, for any kind of credential. */

import { Refusal } from '../../shared/contract/refusal.ts';
import type { IssuanceRequest } from '../names/request.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { Source } from '../sources/source.ts';
import { certificates } from './certificates.ts';
import { keyPair } from './key-pair.ts';
import { keytab } from './keytab.ts';
import type { Approval, CredentialKind } from './kind.ts';

export function credentialKindOf(source: Source, runtime: Runtime): CredentialKind {
  switch (source.delivers) {
    case 'certificates':
      return certificates(source, runtime);
    case 'keytab':
      return keytab(source, runtime);
    case 'keyPair':
      return keyPair(source, runtime);
  }
}

type Resolution = { names: unknown } | Refusal;

/** A refusal is returned and not thrown, so that a wait for a name cannot hide a forbidden option. */
export function resolveRequestNames(kind: CredentialKind, request: IssuanceRequest): Resolution {
  try {
    return { names: kind.resolveNames(request) };
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

export function checkPolicy(kind: CredentialKind, request: IssuanceRequest, resolution: Resolution): Approval {
  kind.checkOptions(request);
  if (resolution instanceof Refusal) throw resolution;
  return kind.approve(request, resolution.names);
}
