/** NATS greets in plain text before TLS, which OpenSSL cannot wait for. So Node is the client. */
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:tls';
import type { Cluster } from './cluster.ts';
import type { Client } from './example-clients.ts';
import type { Handshake } from './handshake.ts';

const PUBLISH_AND_RECEIVE = `
const read = (name) => fs.readFileSync(name);
const host = process.env.HOST;
const socket = net.connect(4222, host).once("data", () => {
  const secure = tls.connect({ socket, host, ca: read("ca.crt"), cert: read("tls.crt"), key: read("tls.key") });
  secure.write("CONNECT {}\\r\\nSUB test 1\\r\\nPUB test 5\\r\\nhello\\r\\n");
  secure.on("data", (text) => text.includes("MSG test") && process.exit());
  secure.on("end", () => { throw new Error("the server hung up"); });
});`;

export const NATS_CLIENT: Client = {
  image: 'node',
  command: `node -e '${PUBLISH_AND_RECEIVE}'`,
  refusal: /alert (bad certificate|unknown ca|certificate required)|ECONNRESET|EPIPE/,
};

/** Gives the served certificate, verified for `host`. */
export async function natsHandshake(
  cluster: Cluster,
  { host, port, ca, identity }: Handshake,
): Promise<X509Certificate> {
  const socket = await cluster.network.connect(host, port);
  try {
    await once(socket, 'data');
    const secure = connect({ socket, host, ca, cert: identity, key: identity });
    await once(secure, 'secureConnect');
    return new X509Certificate(secure.on('error', () => {}).getPeerCertificate().raw);
  } finally {
    socket.destroy();
  }
}
