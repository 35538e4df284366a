/** Our four operations on the directory. Filters are built as objects, so that no name is ever parsed. */
import {
  Attribute,
  Change,
  type Client,
  EqualityFilter,
  type Filter,
  OrFilter,
  PresenceFilter,
  ResultCodeError,
} from 'ldapts';
import { accountName, commonName, type Entry, type Mark } from './account.ts';
import { DOMAIN_PART } from './spec.ts';

export type Ldap = Pick<Client, 'bind' | 'search' | 'add' | 'modify' | 'unbind'>;

/** LDAP's result codes. The texts beside them differ between Windows and Samba. */
export const RESULT = {
  noSuchAttribute: 16,
  constraintViolation: 19,
  noSuchObject: 32,
  invalidCredentials: 49,
  insufficientAccess: 50,
  alreadyExists: 68,
};

const MARK = 'adminDescription';
const KVNO = 'msDS-KeyVersionNumber';
/** A normal account whose password never expires. */
const ACCOUNT_CONTROL = 0x10200;
/** AES128 and AES256. Without them, tickets for the account would use RC4. */
const ENCRYPTION_TYPES = 0x18;

export function hasResult(error: unknown, ...codes: number[]): boolean {
  return error instanceof ResultCodeError && codes.includes(error.code);
}

export class Directory {
  readonly #ldap: Ldap;
  readonly #unit: string;

  constructor(ldap: Ldap, organizationalUnit: string) {
    this.#ldap = ldap;
    this.#unit = organizationalUnit;
  }

  /** The accounts of the OU that have a mark of any kind, or the names that we give these principals. */
  find(principals?: string[]): Promise<Entry[]> {
    const filters = principals?.map((principal) => equals('sAMAccountName', accountName(principal)));
    return this.#search(this.#unit, filters ? new OrFilter({ filters }) : new PresenceFilter({ attribute: MARK }));
  }

  /** The accounts anywhere in the domain whose names conflict with those of our account. */
  holders(principal: string): Promise<Entry[]> {
    const filters = Object.entries(namesOf(principal)).map(([attribute, value]) => equals(attribute, value));
    return this.#search(DOMAIN_PART.exec(this.#unit)?.[0] ?? '', new OrFilter({ filters }));
  }

  add(principal: string, mark: Mark, password: string): Promise<void> {
    const texts = {
      objectClass: 'user',
      ...namesOf(principal),
      description: `Made by podtls for the namespace ${mark.namespace}. podtls sets its password.`,
      userAccountControl: `${ACCOUNT_CONTROL}`,
      'msDS-SupportedEncryptionTypes': `${ENCRYPTION_TYPES}`,
      [MARK]: JSON.stringify(mark),
    };
    const attributes = Object.entries(texts).map(([type, text]) => new Attribute({ type, values: [text] }));
    return this.#ldap.add(`CN=${commonName(principal)},${this.#unit}`, [...attributes, passwordAttribute(password)]);
  }

  /** Compare-and-swap on the mark. It does nothing if another replica was quicker, so the key's version grows by one. */
  async reset({ dn, markText }: Entry, mark: Mark, password: string): Promise<void> {
    const changes = [
      new Change({ operation: 'delete', modification: new Attribute({ type: MARK, values: [markText] }) }),
      new Change({ operation: 'add', modification: new Attribute({ type: MARK, values: [JSON.stringify(mark)] }) }),
      new Change({ operation: 'replace', modification: passwordAttribute(password) }),
    ];
    await this.#ldap.modify(dn, changes).catch((error) => {
      if (!hasResult(error, RESULT.noSuchAttribute)) throw error;
    });
  }

  async #search(base: string, filter: Filter): Promise<Entry[]> {
    const attributes = ['userPrincipalName', KVNO, MARK];
    const { searchEntries } = await this.#ldap.search(base, { filter, attributes, paged: { pageSize: 500 } });
    return searchEntries.map((found) => ({
      dn: found.dn,
      principal: String(found.userPrincipalName),
      kvno: Number(found[KVNO]),
      markText: String(found[MARK]),
    }));
  }
}

function namesOf(principal: string): Record<string, string> {
  return {
    sAMAccountName: accountName(principal),
    userPrincipalName: principal,
    servicePrincipalName: principal.replace(/@.*/, ''),
  };
}

function equals(attribute: string, value: string): Filter {
  return new EqualityFilter({ attribute, value });
}

function passwordAttribute(password: string): Attribute {
  return new Attribute({ type: 'unicodePwd', values: [Buffer.from(`"${password}"`, 'utf16le')] });
}
