import type { X509Certificate } from 'node:crypto';
import type { NameEntry } from '../../shared/annotations/name-entry.ts';
import type { CredentialRequest } from '../../shared/contract/protocol.ts';
import type { Facts } from '../cache/facts.ts';
import type { EventContent } from '../events/reasons.ts';
import type { NameContext } from './name.ts';

export interface Trust {
  roots: X509Certificate[];
  bundle: string;
  /** PEM: the class's own signing CAs, if podtls holds their keys. */
  signers?: string;
}

/** An authenticated pod's request to a class that it may use. */
export interface IssuanceRequest extends NameContext {
  facts: Facts;
  /** What the pod's annotations ask for. */
  wanted: CredentialRequest;
  entries: NameEntry[];
  podIPs: string[];
  renewal: boolean;
  trust: Trust;
  /** For a long poll: collects the topic of everything that is read, so that a change to it wakes the poll. */
  reads?: Set<string>;
  /** The problems that the pod's owner should know of. Each becomes an Event. */
  problems: EventContent[];
}
