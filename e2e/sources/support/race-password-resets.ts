/** Runs in the cluster's network. Two connections add one account at once, and then both reset it. */
import { Client } from 'ldapts';
import { Seed } from '../../../issuer/sources/active-directory/account.ts';
import { Directory } from '../../../issuer/sources/active-directory/directory.ts';

const [address, password, ca] = process.argv.slice(2);
const PRINCIPAL = 'HTTP/race.example.com@AD.EXAMPLE.COM';
const seed = new Seed('test');

async function connect(): Promise<Directory> {
  const client = new Client({ url: `ldaps://${address}`, tlsOptions: { ca } });
  await client.bind('podtls@ad.example.com', password);
  return new Directory(client, 'OU=podtls,DC=ad,DC=example,DC=com');
}

async function main(): Promise<void> {
  const both = [await connect(), await connect()];
  const newKey = () => {
    const mark = seed.newMark(PRINCIPAL, { namespace: 'test', generation: 1, since: 0 });
    return [mark, seed.password(PRINCIPAL, mark)] as const;
  };
  const adds = await Promise.allSettled(both.map((each) => each.add(PRINCIPAL, ...newKey())));
  const [before] = await both[0].find([PRINCIPAL]);
  await Promise.all(both.map((each) => each.reset(before, ...newKey())));
  const [after] = await both[0].find([PRINCIPAL]);
  const added = adds.filter(({ status }) => status === 'fulfilled').length;
  console.log(JSON.stringify({ added, versionsGained: after.kvno - before.kvno }));
  process.exit(0);
}

void main();
