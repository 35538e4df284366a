/** A class's accounts in the directory. It makes and resets them, and leaves all others alone. */
import { InvalidValue, messageOf, quote } from '../../../shared/values/errors.ts';
import type { SourceContext } from '../source.ts';
import { type Account, accountName, type Entry, type Mark } from './account.ts';
import { type Directory, hasResult, RESULT } from './directory.ts';
import type { DirectorySpec } from './spec.ts';
import type { Stored } from './store.ts';

/** The records of all of a class's accounts must fit into one Secret. */
const MAX_ACCOUNTS = 10_000;

export class Accounts {
  /** By account name, as this replica last read them. */
  readonly known = new Map<string, Account>();
  readonly #spec: () => DirectorySpec;
  readonly #context: SourceContext;

  constructor(spec: () => DirectorySpec, context: SourceContext) {
    this.#spec = spec;
    this.#context = context;
  }

  async list(directory: Directory, stored: Stored): Promise<Account[]> {
    const entries = await directory.find();
    this.known.clear();
    return this.#ours(entries, stored);
  }

  /** The accounts of these principals, made where they are missing. */
  async ensure(
    directory: Directory,
    stored: Stored,
    principals: string[],
    namespace: string,
    signal: AbortSignal,
  ): Promise<Account[]> {
    const found = this.#ours(await directory.find(principals), stored);
    const accounts = new Map(found.map((each) => [each.principal, each]));
    // HTTP and many other services are aliases of host, and the directory takes an alias only after host itself.
    for (const principal of principals.toSorted((a, b) => Number(isHost(b)) - Number(isHost(a)))) {
      signal.throwIfAborted();
      if (!accounts.has(principal))
        accounts.set(principal, await this.#create(directory, stored, principal, namespace));
    }
    return principals.flatMap((principal) => accounts.get(principal) ?? []);
  }

  /** Moves an account to the newest generation. With `afresh`, none of its earlier keys stays in a keytab. */
  async reset(directory: Directory, stored: Stored, account: Account, afresh: boolean): Promise<Account | undefined> {
    const { clock, auditLog, className } = this.#context;
    const { principal, mark: old } = account;
    const { generation } = stored.schedule;
    const since = Math.max(clock.now(), old.since + 1);
    const mark: Mark = afresh
      ? stored.seed.newMark(principal, { namespace: old.namespace, generation, since })
      : { ...old, generation, since, previous: old.generation };
    await directory.reset(account, mark, stored.seed.password(principal, mark));
    const now = await this.#read(directory, stored, principal);
    if (now?.mark.since === since)
      auditLog.info({ class: className, principal, kvno: now.kvno, afresh }, 'account re-keyed');
    return now;
  }

  async #create(directory: Directory, stored: Stored, principal: string, namespace: string): Promise<Account> {
    const { clock, auditLog, className } = this.#context;
    const mark = stored.seed.newMark(principal, {
      namespace,
      generation: stored.schedule.generation,
      since: clock.now(),
    });
    let refusal: unknown;
    // An old domain would let two accounts have one SPN, and then gives tickets for neither.
    if ((await directory.holders(principal)).length === 0) {
      this.#checkRoom(namespace);
      try {
        await directory.add(principal, mark, stored.seed.password(principal, mark));
        auditLog.info({ class: className, principal, namespace }, 'account created');
      } catch (error) {
        if (!hasResult(error, RESULT.alreadyExists, RESULT.constraintViolation)) throw error;
        refusal = error;
      }
    }
    // Another replica may have written first, and then the mark of that replica applies.
    const account = await this.#read(directory, stored, principal);
    if (account) return account;
    const [holder] = await directory.holders(principal);
    if (!holder && hasResult(refusal, RESULT.constraintViolation)) throw aliasRefusal(principal, refusal);
    if (!holder)
      throw (
        refusal ??
        new InvalidValue(`the account of ${principal} cannot be read: let the issuer's account read users in its OU`)
      );
    throw new InvalidValue(
      `${principal} is taken by the account ${quote(holder.dn)}, which is not one of class ${className}. podtls takes over no account: ask for other names, or remove the name from that account`,
    );
  }

  #checkRoom(namespace: string): void {
    const { className } = this.#context;
    const { maxAccountsPerNamespace: most } = this.#spec();
    const fix = 'delete the unused ones that podtls status lists';
    if (this.known.size >= MAX_ACCOUNTS)
      throw new InvalidValue(`class ${className} has its limit of ${MAX_ACCOUNTS} accounts: ${fix}`);
    if ([...this.known.values()].filter(({ mark }) => mark.namespace === namespace).length < most) return;
    throw new InvalidValue(
      `the namespace ${namespace} has its limit of ${most} accounts: ${fix}, or raise maxAccountsPerNamespace of class ${className}`,
    );
  }

  async #read(directory: Directory, stored: Stored, principal: string): Promise<Account | undefined> {
    return this.#ours(await directory.find([principal]), stored).find((each) => each.principal === principal);
  }

  #ours(entries: Entry[], { seed }: Stored): Account[] {
    const accounts = entries.flatMap((entry) => seed.recognize(entry) ?? []);
    for (const account of accounts) {
      if (!(account.kvno > 0))
        throw new InvalidValue(
          `the key version of ${quote(account.dn)} cannot be read: let the issuer's account read users in its OU`,
        );
      this.known.set(accountName(account.principal), account);
    }
    return accounts;
  }
}

function isHost(principal: string): boolean {
  return /^host\//i.test(principal);
}

/** The directory has one code for this and for its other constraints, so its own words go along. */
function aliasRefusal(principal: string, refusal: unknown): InvalidValue {
  const name = principal.replace(/^[^/]*\/|@.*/g, '');
  const cause = isHost(principal)
    ? `an account has an alias of host, such as HTTP/${name}: delete that account if podtls made it, and podtls makes both in the right order`
    : `an account has host/${name}, of which this service is an alias: let the issuer's account write servicePrincipalName on that account`;
  return new InvalidValue(
    `the directory refused to add ${principal} (${quote(messageOf(refusal))}). It does so if ${cause}`,
  );
}
