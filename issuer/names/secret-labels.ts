/** Turns a pod's name entries into the labels that an existing Secret must carry. */

import { formatNameEntry } from '../../shared/annotations/name-entry.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { listenerNamesOf } from '../cache/volume-claims.ts';
import { findListener } from './kinds/listener-volume.ts';
import { entryValue } from './name.ts';
import type { IssuanceRequest } from './request.ts';
import { checkEntries } from './resolve.ts';

export const LABEL_SCOPES = ['namespace', 'pod', 'service', 'node', 'listener'] as const;
export type LabelScope = (typeof LABEL_SCOPES)[number];
/** Labels, each with its allowed values. */
type Wanted = Map<LabelScope, string[]>;

export interface SecretSelector {
  className: string;
  /** The Secret must have these labels. */
  required: Wanted;
  /** If a Secret has one of these labels, its value must be an allowed one. */
  limits: Wanted;
}

const MAX_LABEL_LENGTH = 63;

/** `isShared` is for a namespace that holds the Secrets of several others. */
export function secretSelector(request: IssuanceRequest, isShared: boolean): SecretSelector {
  const { pod, policy } = request;
  checkEntries(request.entries, policy);
  const { required, optional } = wantedLabels(request);
  if (isShared) required.set('namespace', [pod.namespace]);
  checkLengths(required);
  // A Secret that is labelled for someone else is never chosen, whatever the entries are.
  const limits: Wanted = new Map([
    ['namespace', [pod.namespace]],
    ['pod', [pod.name]],
    ['node', [pod.nodeName ?? '']],
    ...optional,
    ...required,
  ]);
  return { className: policy.name, required, limits };
}

function wantedLabels(request: IssuanceRequest): { required: Wanted; optional: Wanted } {
  const { pod, policy, facts, entries } = request;
  const required: Wanted = new Map();
  const want = (scope: LabelScope, ...values: string[]): unknown =>
    required.set(scope, [...(required.get(scope) ?? []), ...values]);
  for (const entry of entries) {
    const value = entryValue(entry, pod);
    if (entry.kind === 'pod') want('pod', pod.name);
    else if (entry.kind === 'node') want('node', pod.nodeName ?? '');
    else if (entry.kind === 'service') want('service', value);
    else if (entry.kind === 'listener-volume') {
      const listener = findListener(request, value);
      if (listener instanceof Refusal) throw listener;
      want('listener', value, ...listenerNamesOf(pod, value));
      if (listener.scope === 'Node' && !required.has('node')) want('node', pod.nodeName ?? '');
    } else if (entry.kind !== 'services') {
      throw new Refusal(
        'OptionNotSupported',
        `class ${policy.name} hands out existing Secrets, and no label stands for ${formatNameEntry(entry)}: use pod, services, service=, node or listener-volume=`,
      );
    }
  }
  const optional: Wanted = new Map();
  if (entries.some(({ kind }) => kind === 'services')) {
    const selecting = facts.selectingServices(pod).map(({ name }) => name);
    // `services` is open-ended: beside an entry that already singles a Secret out, it asks for no label.
    if (required.size === 0 || required.has('service')) want('service', ...selecting);
    else optional.set('service', selecting);
  }
  return { required, optional };
}

/** Pods and nodes can have longer names than a label can hold, and the pod would then wait for ever. */
function checkLengths(required: Wanted): void {
  for (const [scope, [value = '']] of required) {
    if (value.length <= MAX_LABEL_LENGTH) continue;
    throw new Refusal(
      'OptionNotSupported',
      `no Secret can have the label ${labelOf(scope)}=${value}, which is over ${MAX_LABEL_LENGTH} characters: choose by service=NAME instead`,
    );
  }
}

export function labelOf(scope: LabelScope): string {
  return `podtls.io/${scope}`;
}
