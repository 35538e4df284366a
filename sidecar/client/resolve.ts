import { Resolver } from 'node:dns/promises';
import { readFileSync } from 'node:fs';

const NO_SUCH_RECORD = ['ENOTFOUND', 'ENODATA'];

/**
 * Resolves a name through the pod's search domains. `dns.lookup` would do that in one call, but it cannot time
 * out, and a lookup that hangs holds up the process's exit.
 */
export async function resolveHost(host: string): Promise<string> {
  const search = /^search\s+(.+)$/m.exec(readFileSync('/etc/resolv.conf', 'utf8'))?.[1]?.trim().split(/\s+/) ?? [];
  const resolver = new Resolver({ timeout: 1000, tries: 2 });
  for (const name of [...search.map((domain) => `${host}.${domain}`), host]) {
    try {
      const [address] = await Promise.any([resolver.resolve4(name), resolver.resolve6(name)]);
      if (address) return address;
    } catch (error) {
      const errors: NodeJS.ErrnoException[] = error instanceof AggregateError ? error.errors : [error];
      const failure = errors.find(({ code = '' }) => !NO_SUCH_RECORD.includes(code));
      if (failure) throw failure;
    }
  }
  throw new Error('no such name');
}
