// Runs inside the cluster's network and relays HTTP CONNECT from a Unix socket, so that a test can dial the API server,
// a Service or a pod without starting a process for each call.
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';

process.umask(0o077);

createServer()
  .on('connect', ({ headers }, client) => {
    const target = connect({ host: headers['x-host'], port: Number(headers['x-port']), noDelay: true });
    const refuse = (error) => client.end(`HTTP/1.1 502 ${error.message}\r\n\r\n`);
    target.once('error', refuse).once('connect', () => {
      target.off('error', refuse).on('error', () => client.destroy());
      client.write('HTTP/1.1 200 Connected\r\n\r\n');
      client.pipe(target).pipe(client);
    });
    client.on('error', () => target.destroy()).on('close', () => target.destroy());
  })
  .listen({ path: join(process.argv[2], 'tunnel.sock'), backlog: 4096 });
