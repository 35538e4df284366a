/** A domain controller in memory, behind the calls of ldapts. e2e/sources/active-directory.test.ts has a real one. */
import { setImmediate as turn } from 'node:timers/promises';
import { ResultCodeError } from 'ldapts';

export const PASSWORD = 'the-delegates-password';

const refusal = (code) => new ResultCodeError(code, 'refused');
const valuesOf = (attributes) => Object.fromEntries(attributes.map(({ type, values }) => [type, values[0]]));
const matches = (filter, entry) =>
  filter.filters?.some((each) => matches(each, entry)) ??
  (filter.attribute in entry &&
    (filter.value === undefined || filter.value.toLowerCase() === entry[filter.attribute].toLowerCase()));

export function standInDirectory() {
  const entries = new Map();
  const directory = {
    entries,
    binds: 0,
    /** Called before and after each operation takes effect. It may wait, or throw. */
    step: async (_operation) => {},
    of: (principal) => [...entries.values()].find((entry) => entry.userPrincipalName === principal),
    dial: () =>
      Object.fromEntries(Object.entries(operations).map(([name, operation]) => [name, stepped(name, operation)])),
  };
  const stepped =
    (name, operation) =>
    async (...args) => {
      await turn();
      await directory.step(name);
      const result = operation(...args);
      await directory.step(name);
      return result;
    };
  const operations = {
    bind(_name, password) {
      directory.binds++;
      if (password !== PASSWORD) throw refusal(49);
    },
    unbind() {},
    search(base, { filter }) {
      const found = [...entries.values()].filter((entry) => entry.dn.endsWith(base) && matches(filter, entry));
      return { searchEntries: found.map((entry) => ({ ...entry })) };
    },
    add(dn, attributes) {
      if (entries.has(dn)) throw refusal(68);
      const [service, name] = valuesOf(attributes).servicePrincipalName.split('/');
      const hasAlias = [...entries.values()].some((entry) => entry.servicePrincipalName === `HTTP/${name}`);
      if (service === 'host' && hasAlias) throw refusal(19);
      entries.set(dn, { dn, ...valuesOf(attributes), 'msDS-KeyVersionNumber': 2 });
    },
    modify(dn, [remove, ...rest]) {
      const entry = entries.get(dn);
      if (entry.isProtected) throw refusal(50);
      if (entry[remove.modification.type] !== remove.modification.values[0]) throw refusal(16);
      Object.assign(entry, valuesOf(rest.map(({ modification }) => modification)));
      entry['msDS-KeyVersionNumber']++;
    },
  };
  return directory;
}
