/**
 * An account's name, mark and passwords. A password is computed from the class's seed and the account's mark, and
 * the directory stores mark and password in one operation. So no crash or race can leave a password that nobody knows.
 */
import { createHmac, randomBytes } from 'node:crypto';
import { z } from 'zod';
import { digest } from '../../runtime/digest.ts';

const markSchema = z.object({
  /** Shows that the account is this class's. It holds for one principal, so a copied account is not ours. */
  podtls: z.string(),
  /** The namespace that first asked for the account. */
  namespace: z.string(),
  /** Makes the keys of an account that was deleted useless for its successor. */
  nonce: z.string(),
  generation: z.int(),
  /** The generation before the last rotation. */
  previous: z.int().optional(),
  /** When the password was set. The value grows with each new password. */
  since: z.int(),
});

export type Mark = z.output<typeof markSchema>;

/** What we read of any account. */
export interface Entry {
  dn: string;
  principal: string;
  kvno: number;
  markText: string;
}

export interface Account extends Entry {
  mark: Mark;
}

/** The account's sAMAccountName, which has room for 20 characters. */
export function accountName(principal: string): string {
  return `pt-${digest(principal).slice(0, 17)}`;
}

/** At most 64 characters, and none that means anything in a distinguished name. The hash keeps long names apart. */
export function commonName(principal: string): string {
  const readable = principal.replace(/@.*/, '').replace(/[^-.A-Za-z0-9]/g, '_');
  return `${readable.slice(0, 43)}_${accountName(principal)}`;
}

export class Seed {
  readonly #key: string;

  constructor(key: string) {
    this.#key = key;
  }

  newMark(principal: string, fields: Pick<Mark, 'namespace' | 'generation' | 'since'>): Mark {
    return { podtls: this.#tag(principal), nonce: randomBytes(9).toString('base64url'), ...fields };
  }

  /** Undefined for an account that is not ours. */
  recognize(entry: Entry): Account | undefined {
    try {
      const mark = markSchema.parse(JSON.parse(entry.markText));
      return mark.podtls === this.#tag(entry.principal) ? { ...entry, mark } : undefined;
    } catch {
      return undefined;
    }
  }

  /** The password's prefix meets any complexity rule on kinds of characters. */
  password(principal: string, { nonce, generation }: Pick<Mark, 'nonce' | 'generation'>): string {
    return `Aa1-${this.#derive('password', principal, nonce, generation)}`;
  }

  #tag(principal: string): string {
    return this.#derive('mark', principal).slice(0, 22);
  }

  #derive(...inputs: unknown[]): string {
    return createHmac('sha256', this.#key).update(JSON.stringify(inputs)).digest('base64url');
  }
}
