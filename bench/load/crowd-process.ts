/** A part of a Crowd in a process of its own, since one process may not have enough file descriptors for all. */
import { peer } from './client.ts';
import { Crowd } from './crowd.ts';
import type { Member } from './fleet.ts';

export interface Order {
  ca: string;
  servername: string;
  /** The replicas that get new connections from now on. */
  ports: number[];
  /** Pods to add. */
  pods: Member[];
}

export interface Tally {
  refusals: number;
  moved: number;
}

const crowd = new Crowd([]);

process.on('disconnect', () => process.exit(0));
process.on('message', async ({ ca, servername, ports, pods }: Order) => {
  const to = peer(ca, servername);
  crowd.replicas = ports.map((port) => ({ server: { port }, peer: to })) as Crowd['replicas'];
  await crowd.join(pods);
  process.send?.({ refusals: crowd.refusals.length, moved: crowd.returnedAt.length } satisfies Tally);
});
