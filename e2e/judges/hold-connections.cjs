// hold-connections.cjs HOST PORT COUNT: opens that many TLS connections, prints "held", and says nothing on them.
const { once } = require('node:events');
const { connect, createSecureContext } = require('node:tls');

const [host, port, count] = process.argv.slice(2);
const secureContext = createSecureContext({ ca: [] });

async function open(connections) {
  for (let opened = 0; opened < connections; opened++) {
    const socket = connect({ host, port, secureContext, rejectUnauthorized: false }).on('error', () => {});
    await once(socket, 'secureConnect');
  }
}

Promise.all(Array.from({ length: 20 }, () => open(count / 20))).then(() => console.log('held'));
