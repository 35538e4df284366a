/** Binds to the domain controller over LDAPS, and says in an admin's words why something failed. */
import { type ClientOptions, ResultCodeError } from 'ldapts';
import { InvalidValue, messageOf, quote } from '../../../shared/values/errors.ts';
import { bundlePem } from '../../../shared/x509/certificate.ts';
import { readCertificates } from '../../ca/imported/tls-secret.ts';
import { secretLine, spaceHint, versionOf } from '../password.ts';
import type { SourceContext } from '../source.ts';
import { Directory, hasResult, type Ldap, RESULT } from './directory.ts';
import type { DirectorySpec } from './spec.ts';

export type Dial = (options: ClientOptions) => Ldap;

const TIMEOUT_MS = 10_000;
/** A domain locks an account after some wrong passwords. The lock expires, so the bind is retried after a pause. */
const REBIND_MS = 15 * 60_000;

export class Connection {
  readonly #spec: () => DirectorySpec;
  readonly #context: SourceContext;
  readonly #dial: Dial;
  #refused: { version: string; until: number; error: unknown } | undefined;
  /** Binds run one at a time, so that a wrong password counts as one failed login however many pods wait. */
  #binding: Promise<unknown> = Promise.resolve();

  constructor(spec: () => DirectorySpec, context: SourceContext, dial: Dial) {
    this.#spec = spec;
    this.#context = context;
    this.#dial = dial;
  }

  /** Differs when anything that the connection depends on has changed. */
  get version(): string {
    const { own } = this.#context;
    const spec = this.#spec();
    return JSON.stringify([spec, versionOf(own.secret(spec.bindSecret)), own.configMap(spec.caConfigMap)?.data]);
  }

  /** Each use has a connection of its own. */
  async use<T>(work: (directory: Directory) => Promise<T>): Promise<T> {
    const { ldapServer, organizationalUnit } = this.#spec();
    const ldap = this.#dial({
      url: `ldaps://${ldapServer}`,
      tlsOptions: { ca: this.#readCa() },
      connectTimeout: TIMEOUT_MS,
      timeout: TIMEOUT_MS,
    });
    try {
      await this.#bind(ldap);
      return await work(new Directory(ldap, organizationalUnit));
    } finally {
      ldap.unbind().catch(() => {});
    }
  }

  explain(error: unknown): string {
    if (error instanceof InvalidValue) return error.message;
    const { ldapServer, organizationalUnit, bindSecret, caConfigMap } = this.#spec();
    const { namespace } = this.#context.settings;
    const said = messageOf(error)
      .replace(/[\s\0]+/g, ' ')
      .slice(0, 300);
    if (hasResult(error, RESULT.invalidCredentials))
      return `${ldapServer} refused the username or password in the Secret ${namespace}/${bindSecret}${spaceHint(secretLine(this.#context.own.secret(bindSecret), 'password'))}, or that account is locked (${said}). It is tried again when the Secret changes, or after ${REBIND_MS / 60_000} minutes`;
    if (hasResult(error, RESULT.insufficientAccess))
      return `the account in the Secret ${namespace}/${bindSecret} lacks a right (${said}): let it create users in ${quote(organizationalUnit)}, reset their passwords and write their adminDescription`;
    if (hasResult(error, RESULT.noSuchObject)) return `${ldapServer} has no ${quote(organizationalUnit)} (${said})`;
    if (error instanceof ResultCodeError) return `${ldapServer} refused the request: ${said}`;
    return `cannot reach the directory at ${ldapServer} (${said}): check that it is up, and that the ConfigMap ${namespace}/${caConfigMap} has its root`;
  }

  async #bind(ldap: Ldap): Promise<void> {
    const { own, settings, clock } = this.#context;
    const { bindSecret, realm } = this.#spec();
    const secret = own.secret(bindSecret);
    const [username, password] = [secretLine(secret, 'username').trim(), secretLine(secret, 'password')];
    // With an empty password, an LDAP bind succeeds as an anonymous user.
    if (!username || !password)
      throw new InvalidValue(
        `the Secret ${settings.namespace}/${bindSecret} must hold the keys username and password, as UTF-8 text`,
      );
    const { version } = this;
    const bind = async (): Promise<void> => {
      if (this.#refused?.version === version && clock.now() < this.#refused.until) throw this.#refused.error;
      await ldap.bind(/[@\\=]/.test(username) ? username : `${username}@${realm}`, password).catch((error) => {
        if (hasResult(error, RESULT.invalidCredentials))
          this.#refused = { version, until: clock.now() + REBIND_MS, error };
        throw error;
      });
    };
    const turn = this.#binding.then(bind);
    this.#binding = turn.catch(() => {});
    await turn;
  }

  #readCa(): string {
    const { own, settings } = this.#context;
    const { caConfigMap } = this.#spec();
    const where = `ca.crt of the ConfigMap ${settings.namespace}/${caConfigMap}`;
    return bundlePem(readCertificates(own.configMap(caConfigMap)?.data?.['ca.crt'] ?? '', where));
  }
}
