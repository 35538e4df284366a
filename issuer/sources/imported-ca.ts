import { z } from 'zod';
import { InvalidValue } from '../../shared/errors.ts';
import { Refusal } from '../../shared/refusal.ts';
import { chainProblem } from '../../shared/x509/chain.ts';
import { type ImportedCa, openImportedCa } from '../ca/imported.ts';
import { timestamp } from '../ca/rotation.ts';
import { objectName } from '../classes/fields.ts';
import { fromBase64, swapSecret } from '../kube/secrets.ts';
import { certificateSource } from './certificates.ts';
import { signLocally } from './local-signing.ts';
import type { Source, SourceContext, SourceInput, SourceState } from './source.ts';

export const importedCaSpec = z.object({ secretName: objectName });

const KEYS = ['tls.crt', 'tls.key', 'ca.crt'];
/** A leaf with less time than this would be due again at once. */
const LAST_SIGNING_MS = 5000;

export function importedCaSource(spec: () => z.output<typeof importedCaSpec>, context: SourceContext): Source {
  const { className, own, cluster, settings, clock } = context;
  /** A copy of the last good CA, so that a replica which starts during a bad update signs like the others. */
  const copyRef = { namespace: settings.namespace, name: `podtls-imported-${className}` };
  let current: ImportedCa | undefined;

  function open(secretName: string, { additionalRoots }: SourceInput): ImportedCa | InvalidValue {
    try {
      const secret = own.secret(secretName);
      if (!secret) throw new InvalidValue('it does not exist: create it with kubectl create secret tls');
      const ca = openImportedCa(secret.data, clock.now());
      if (ca.notAfter - clock.now() <= LAST_SIGNING_MS)
        throw new InvalidValue(`the CA ends at ${timestamp(ca.notAfter)}`);
      const problem = chainProblem(ca.chain, [...ca.roots, ...additionalRoots], clock.now());
      if (problem)
        throw new InvalidValue(`${problem}: put the root into its ca.crt, or into the class's spec.additionalTrust`);
      return ca;
    } catch (error) {
      if (error instanceof InvalidValue) return error;
      throw error;
    }
  }

  async function keepCopy(secretName: string): Promise<void> {
    const [source, copy] = [own.secret(secretName), own.secret(copyRef.name)];
    const texts = Object.fromEntries(KEYS.map((key) => [key, fromBase64(source?.data?.[key])]));
    if (KEYS.some((key) => texts[key] !== fromBase64(copy?.data?.[key])))
      await swapSecret(cluster, copyRef, copy, texts);
  }

  return certificateSource(context, {
    async refresh(input): Promise<SourceState> {
      const { secretName } = spec();
      const opened = open(secretName, input);
      const good = opened instanceof InvalidValue ? open(copyRef.name, input) : opened;
      current = good instanceof InvalidValue ? undefined : good;
      if (good === opened && current) await keepCopy(secretName);
      const outcome = current ? 'The last good CA still signs' : 'Nothing is signed until it is mended';
      return {
        usable: current !== undefined,
        roots: current?.roots,
        status: current && { stage: 'Imported', notAfter: timestamp(current.notAfter) },
        refreshAt: current && current.notAfter - LAST_SIGNING_MS,
        problem:
          opened instanceof InvalidValue
            ? {
                reason: 'CAInvalid',
                message: `the Secret ${settings.namespace}/${secretName} is no usable CA: ${opened.message}. ${outcome}`,
              }
            : undefined,
      };
    },
    sign(job) {
      if (!current) throw new Refusal('ClassNotReady', `class ${className} has no usable CA: see its Ready condition`);
      return signLocally(job, current, clock.now());
    },
  });
}
