/** One port that the sidecar listens on, at one address. */
import { once } from 'node:events';
import type { Server } from 'node:net';

export const LOOPBACK = ['127.0.0.1', '::1'];

export interface Port {
  server: Server;
  host: string;
  port: number;
  /** Says what to do if another process has the port. Without it the port is a convenience, and may stay closed. */
  ifTaken?: string;
  annotation: 'proxy' | 'proxy-clients' | 'connect';
}

/** Opens each port that is not open yet. Gives the cause and the fix for the first one that is needed and stays closed. */
export async function openPorts(ports: Port[]): Promise<string | undefined> {
  let problem: string | undefined;
  for (const { server, host, port, ifTaken, annotation } of ports) {
    if (server.listening) continue;
    await once(server.listen({ host, port, backlog: 4096 }), 'listening').catch((error: NodeJS.ErrnoException) => {
      const fixes: Record<string, string> = {
        EADDRINUSE: `another process has that port: ${ifTaken}`,
        EACCES:
          'the sidecar may not bind a port below 1024 here: choose a higher port, or set the pod sysctl net.ipv4.ip_unprivileged_port_start',
      };
      const why = fixes[error.code ?? ''] ?? error.message;
      if (ifTaken) problem ??= `podtls.io/${annotation} cannot listen on port ${port} of ${host}: ${why}`;
    });
  }
  return problem;
}
