import type { Socket } from 'node:net';

/** With one replica of two hung, all of them go to it once in 4,000 times. */
const MAX_ATTEMPTS = 12;

export interface Attempt<Opened extends Socket> {
  /** Destroying it ends the attempt. */
  socket: Opened;
  opened: Promise<void>;
}

/**
 * Starts an attempt, and another every `hedgeMs`, until one of them succeeds or fails. A Service sends each connection to
 * a replica at random, and a hung replica gets its share until its readiness probe has failed.
 */
export async function hedged<Opened extends Socket>(
  hedgeMs: number | undefined,
  attempt: () => Attempt<Opened>,
): Promise<Opened> {
  const losers = new Set<Socket>();
  let timer: NodeJS.Timeout | undefined;
  try {
    const winner = await new Promise<Opened>((resolve, reject) => {
      const start = (): void => {
        const { socket, opened } = attempt();
        losers.add(socket);
        opened.then(() => resolve(socket), reject);
        if (hedgeMs !== undefined && losers.size < MAX_ATTEMPTS) timer = setTimeout(start, hedgeMs);
      };
      start();
    });
    losers.delete(winner);
    return winner;
  } finally {
    clearTimeout(timer);
    for (const socket of losers) socket.destroy();
  }
}
