// Takes about 150 s. The tests mostly wait for renewals, and so run together.
import { expect, test, vi } from 'vitest';
import { applyObjects, exampleObjects, readyPodOf } from '../support/app-examples.ts';
import { CURL } from '../support/example-clients.ts';
import {
  ROTATION_TIMEOUT,
  startExample,
  throughRotation,
  throughRotationByReplacement,
} from '../support/example-rotation.ts';
import { NATS_CLIENT, natsHandshake } from '../support/nats.ts';

vi.setConfig({ testTimeout: ROTATION_TIMEOUT });

/** These programs reload in milliseconds. */
const LIFETIME = '40s';

test.concurrent('httpd stays up through renewals and a CA rotation', async () => {
  await throughRotation(await startExample('httpd', LIFETIME), {
    image: 'curlimages/curl',
    command: `${CURL} -f "https://$HOST:8443" | grep 'It works'`,
    refusal: /error: 403/,
    port: 8443,
  });
});

test.concurrent('NATS stays up through renewals and a CA rotation', async () => {
  const example = await startExample('nats', LIFETIME);
  await throughRotation(example, { ...NATS_CLIENT, port: 4222, handshake: natsHandshake });
  // Only a handshake after the greeting gives this metric a value.
  const metrics = await example.ns.cluster.network.request(`http://${example.pods[0].status.podIP}:9405/metrics`);
  expect(metrics.text).toMatch(/^podtls_served_certificate_stale\{.*\} 0$/m);
});

test.concurrent('PgBouncer, in front of PostgreSQL, stays up through renewals and a CA rotation', async () => {
  const example = await startExample('pgbouncer', LIFETIME);
  const { ns, className } = example;
  const database = await exampleObjects(ns, 'postgresql');
  for (const { metadata, spec } of database.flatMap((object) => object.spec?.template ?? [])) {
    metadata.annotations['podtls.io/class'] = className;
    spec.terminationGracePeriodSeconds = 1;
  }
  await applyObjects(ns, database);
  await readyPodOf(ns, 'postgresql');
  const files = 'sslmode=verify-full sslrootcert=ca.crt sslcert=tls.crt sslkey=tls.key';
  // PgBouncer drops a server connection that is left in a transaction, so each client also tests that handshake.
  const query = `-tc 'select ssl from pg_stat_ssl where pid = pg_backend_pid()' -c begin`;
  await throughRotation(example, {
    image: 'postgres',
    command: `psql "host=$HOST port=6432 dbname=postgres user=${ns.name}/default ${files}" ${query} | grep -x ' t'`,
    refusal: /certificate authentication failed/,
    port: 6432,
    args: ['-starttls', 'postgres'],
  });
});

test.concurrent('Mosquitto, which drops root, takes renewals, and is replaced once for a new root', async () => {
  const example = await startExample('mosquitto', LIFETIME);
  const users = await example.ns.exec('mosquitto-0', ['ps', '-o', 'user,comm'], { container: 'mosquitto' });
  expect(users).toMatch(/^mosquitt\w* +mosquitto$/m);
  await throughRotationByReplacement(example, {
    image: 'eclipse-mosquitto',
    command: 'mosquitto_pub -h "$HOST" -p 8883 --cafile ca.crt --cert tls.crt --key tls.key -q 1 -t test -m hello',
    refusal: /unknown ca|connection was lost|TLS error|Protocol error/,
    port: 8883,
  });
});
