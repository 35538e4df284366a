/** Hands out certificates that someone else has issued into Secrets. */

import type { V1Secret } from '@kubernetes/client-node';
import { z } from 'zod';
import { keyOf, refOf } from '../../../kube/cluster.ts';
import { Informer } from '../../../kube/informer.ts';
import { SECRETS } from '../../../kube/resources.ts';
import { CLASS_LABEL } from '../../../shared/contract/names.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { InvalidValue } from '../../../shared/values/errors.ts';
import { bundlePem } from '../../../shared/x509/certificate.ts';
import { chainProblem, datesProblem } from '../../../shared/x509/chain.ts';
import { privateKeyPem } from '../../../shared/x509/keys.ts';
import { checkPemPlacement, PEM_FILES } from '../../ca/imported/misplaced-files.ts';
import { chainPem, readTlsSecret, type TlsMaterial } from '../../ca/imported/tls-secret.ts';
import { checkAge } from '../../cache/age-limit.ts';
import { topic } from '../../cache/topics.ts';
import type { Trust } from '../../names/request.ts';
import { LABEL_SCOPES, labelOf } from '../../names/secret-labels.ts';
import { objectName } from '../../policy/fields.ts';
import { digest } from '../../runtime/digest.ts';
import type { KeyPairSource, SourceKind, SourceRights, SourceWatches, StoredKeyPair, WatchContext } from '../source.ts';
import { type SourceContext, unusable } from '../source.ts';
import { chooseSecret } from './choose.ts';
import { checkSize } from './size.ts';

const secretSpec = z.object({ namespace: objectName.optional() });

interface Watches extends SourceWatches {
  /** The Secrets that carry the label of a class, by namespace. */
  secrets: Map<string, Informer<V1Secret, V1Secret>>;
}

/** About 5,000 usual Secrets. */
const BYTES_PER_NAMESPACE = 32 * 2 ** 20;
const MAX_OTHER_FILES = 8;

const RIGHTS: SourceRights = { helmValue: 'secretSource.namespaces', verbs: { secrets: ['list', 'watch'] } };

export const secret: SourceKind<z.output<typeof secretSpec>, Watches> = {
  settings: secretSpec,
  rights: RIGHTS,
  description: { names: 'unknown', servesTls: true, managed: false },
  watch,
  open,
};

function watch(context: WatchContext): Watches {
  const secrets = new Map(
    context.settings.secretNamespaces.map((namespace) => {
      const changed = (): void => context.topics.publish(topic('secrets', namespace));
      const scope = { namespace, label: { key: CLASS_LABEL } };
      const options = { resource: SECRETS, scope, trim, bytesPerNamespace: BYTES_PER_NAMESPACE, changed };
      return [namespace, new Informer<V1Secret, V1Secret>(context, { ...options, settled: changed })];
    }),
  );
  return { secrets, informers: [...secrets.values()] };
}

/** Only the labels that choose a Secret, and the files that are handed out. Without tls.key, others may tell why. */
function trim({ metadata: { namespace, name, labels = {} } = {}, data = {} }: V1Secret): V1Secret {
  const pick = (from: Record<string, string>, keys: readonly string[]): Record<string, string> =>
    Object.fromEntries(keys.flatMap((key) => (from[key] === undefined ? [] : [[key, from[key]]])));
  const others = data['tls.key'] ? [] : Object.keys(data).slice(0, MAX_OTHER_FILES);
  return {
    metadata: { namespace, name, labels: pick(labels, [CLASS_LABEL, ...LABEL_SCOPES.map(labelOf)]) },
    data: pick(data, [...PEM_FILES, ...others]),
  };
}

function open(
  spec: () => z.output<typeof secretSpec>,
  { settings, clock }: SourceContext,
  { secrets }: Watches,
): KeyPairSource {
  function namespaceProblem(namespace: string): string | undefined {
    if (namespace === settings.namespace)
      return "podtls's own namespace holds its CAs, and is never searched: name another";
    if (secrets.has(namespace)) return undefined;
    return `the issuer may not read Secrets in the namespace ${namespace}: add it to the Helm value ${RIGHTS.helmValue}`;
  }

  const locate: KeyPairSource['locate'] = (podNamespace) => {
    const { namespace = podNamespace } = spec();
    const problem = namespaceProblem(namespace);
    if (problem) throw new Refusal('ClassNotAllowed', problem);
    return { namespace, isShared: spec().namespace !== undefined };
  };

  return {
    delivers: 'keyPair',
    async reconcile() {
      const { namespace } = spec();
      const none =
        secrets.size === 0
          ? `the issuer may read Secrets in no namespace: list them in the Helm value ${RIGHTS.helmValue}`
          : undefined;
      const problem = namespace === undefined ? none : namespaceProblem(namespace);
      return problem ? unusable('SourceDisabled', problem) : { usable: true, roots: [] };
    },
    locate,
    fetch({ pod, trust, reads }, selector) {
      const { namespace } = locate(pod.namespace);
      reads?.add(topic('secrets', namespace));
      const informer = secrets.get(namespace);
      if (!informer?.synced)
        throw new Refusal('WaitingForSecret', `the issuer cannot list the Secrets of namespace ${namespace} yet`);
      checkAge(informer);
      const chosen = chooseSecret(informer.values(), namespace, selector);
      const origin = keyOf(refOf(chosen));
      try {
        const material = read(chosen.data ?? {}, clock.now());
        return { origin, leaf: material.chain[0], delivery: toKeyPair(material, trust, clock.now()) };
      } catch (error) {
        if (!(error instanceof InvalidValue)) throw error;
        throw new Refusal('SecretInvalid', `the Secret ${origin} cannot be used: ${error.message}`);
      }
    },
  };
}

function read(data: Record<string, string>, now: number): TlsMaterial {
  try {
    checkSize(data);
    return readTlsSecret(data, now);
  } catch (error) {
    // A reader that gets the wrong file blames its content.
    checkPemPlacement(data);
    throw error;
  }
}

function toKeyPair({ key, chain, roots }: TlsMaterial, trust: Trust, now: number): StoredKeyPair['delivery'] {
  const [leaf] = chain;
  const anchors = [...roots, ...trust.roots];
  // Without any root the certificate is a public CA's, and clients bring their own trust.
  const problem = anchors.length > 0 ? chainProblem(chain, anchors, now) : datesProblem(leaf, now);
  if (problem) throw new InvalidValue(problem);
  const pems = {
    chain: chainPem(chain),
    trust: bundlePem(anchors),
  };
  return { kind: 'keyPair', revision: digest(pems.chain + pems.trust), key: privateKeyPem(key), ...pems };
}
