import { z } from 'zod';
import { fromBase64 } from '../../kube/secrets.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { timestamp } from '../../shared/process/clock.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { MIN_LEAF_MS } from '../ca/imported/constraints.ts';
import { type ImportedCa, openImportedCa } from '../ca/imported/imported-ca.ts';
import { objectName } from '../policy/fields.ts';
import { caWarnings } from './ca-warnings.ts';
import { trackSigners } from './imported-signers.ts';
import { checkConstraints, signLocally } from './local-signing.ts';
import type { Signer, SourceContext, SourceInput, SourceKind, SourceState } from './source.ts';
import { SIGNER_DESCRIPTION } from './source.ts';
import { StoredCopy } from './stored-copy.ts';

const importedCaSpec = z.object({ secretName: objectName });

export const importedCA: SourceKind<z.output<typeof importedCaSpec>> = {
  settings: importedCaSpec,
  description: SIGNER_DESCRIPTION,
  open,
};

function open(spec: () => z.output<typeof importedCaSpec>, context: SourceContext): Signer {
  const { className, own, settings, clock } = context;
  /** The last good CA, so that a replica which starts during a bad update signs like the others. */
  const copy = new StoredCopy(context, 'imported');
  let current: ImportedCa | undefined;

  function load(data: Record<string, string> | undefined, { additionalRoots }: SourceInput): ImportedCa | InvalidValue {
    try {
      if (!data) throw new InvalidValue('it does not exist: create it with kubectl create secret tls');
      return openImportedCa(data, additionalRoots, clock.now());
    } catch (error) {
      if (error instanceof InvalidValue) return error;
      throw error;
    }
  }

  return {
    delivers: 'certificates',
    async reconcile(input): Promise<SourceState> {
      const { secretName } = spec();
      const secret = own.secret(secretName);
      const opened = load(secret && (secret.data ?? {}), input);
      const good = opened instanceof InvalidValue ? load(copy.read(secretName), input) : opened;
      current = good instanceof InvalidValue ? undefined : good;
      const files = Object.entries(current?.files ?? {}).map(([key, value]) => [key, fromBase64(value)]);
      if (current) await copy.write(Object.fromEntries(files), secretName);
      const signers = current && (await trackSigners(context, current.certificate, input.policy.lifetime.max));
      const outcome = current
        ? `The last good CA still signs, from the Secret ${copy.name}`
        : 'Nothing is signed until it is fixed';
      return {
        usable: current !== undefined,
        roots: current?.roots,
        signers,
        warnings: [
          ...(current ? caWarnings(`the Secret ${settings.namespace}/${secretName}`, current) : []),
          ...(copy.warning ? [copy.warning] : []),
        ],
        status: current && {
          stage: 'Imported',
          notBefore: timestamp(current.notBefore),
          notAfter: timestamp(current.notAfter),
        },
        requeueAt: current && current.notAfter - MIN_LEAF_MS,
        problem:
          opened instanceof InvalidValue
            ? {
                reason: 'CAInvalid',
                message: `the Secret ${settings.namespace}/${secretName} is no usable CA: ${opened.message}. ${outcome}`,
              }
            : undefined,
      };
    },
    async sign(job) {
      if (!current) throw new Refusal('ClassNotReady', `class ${className} has no usable CA: see its Ready condition`);
      checkConstraints(job, current);
      return signLocally(job, current, clock.now());
    },
    close() {
      current = undefined;
    },
  };
}
