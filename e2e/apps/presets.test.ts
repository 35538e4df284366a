// Takes about 240 s. The tests mostly wait for renewals, and so run together.
import { expect, test, vi } from 'vitest';
import { applyObjects, exampleObjects, PASSWORD, readyPodOf } from '../support/app-examples.ts';
import { HELLO } from '../support/example-clients.ts';
import {
  ROTATION_TIMEOUT,
  startExample,
  throughRotation,
  throughRotationByReplacement,
} from '../support/example-rotation.ts';

vi.setConfig({ maxConcurrency: 8, testTimeout: ROTATION_TIMEOUT });

test.concurrent.for([
  ['nginx', undefined],
  ['haproxy', /error: 403/],
])('%s stays up through renewals and a CA rotation', async ([name, refusal]) => {
  await throughRotation(await startExample(name), { ...HELLO, refusal, port: 8443 });
});

test.concurrent('PostgreSQL stays up through renewals and a CA rotation', async () => {
  const example = await startExample('postgresql');
  const files = 'sslmode=verify-full sslrootcert=ca.crt sslcert=tls.crt sslkey=tls.key';
  await throughRotation(example, {
    image: 'postgres',
    command: `psql "host=$HOST dbname=postgres user=${example.ns.name}/default ${files}" -c 'select 1'`,
    refusal: /certificate authentication failed for user/,
    port: 5432,
    args: ['-starttls', 'postgres'],
  });
});

test.concurrent('Redis stays up through renewals and a CA rotation', async () => {
  const files = '--tls --cacert ca.crt --cert tls.crt --key tls.key';
  await throughRotation(await startExample('redis'), {
    image: 'redis',
    command: `REDISCLI_AUTH=${PASSWORD} redis-cli -h "$HOST" ${files} set key value | grep -x OK`,
    refusal: /unknown ca|reset by peer|Broken pipe|closed the connection/,
    port: 6379,
  });
});

test.concurrent('MariaDB stays up through renewals and a CA rotation', async () => {
  const example = await startExample('mariadb');
  const files = '--ssl-verify-server-cert --ssl-ca=ca.crt --ssl-cert=tls.crt --ssl-key=tls.key';
  await throughRotation(example, {
    image: 'mariadb',
    command: `mariadb -h "$HOST" -u app ${files} -e 'select 1'`,
    refusal: /unknown ca|Lost connection|reset by peer|Broken pipe|gone away/,
    port: 3306,
    args: ['-starttls', 'mysql'],
  });
  // Only a handshake in MySQL's protocol gives this metric a value.
  const metrics = await example.ns.cluster.network.request(`http://${example.pods[0].status.podIP}:9405/metrics`);
  expect(metrics.text).toMatch(/^podtls_served_certificate_stale\{/m);
});

test.concurrent('RabbitMQ stays up through renewals and a CA rotation', async () => {
  // The broker answers a protocol version that it does not speak with its own, and hangs up.
  const files = '-CAfile ca.crt -cert tls.crt -key tls.key -verify_return_error -verify_ip "$HOST"';
  const example = await startExample('rabbitmq');
  await throughRotation(example, {
    image: 'alpine/openssl',
    command: `printf 'AMQP\\0\\0\\0\\0' | openssl s_client -quiet -connect "$HOST:5671" ${files} | grep AMQP`,
    refusal: /alert (unknown ca|certificate required)/,
    port: 5671,
  });
  expect((await example.ns.logs('rabbitmq-0', 'rabbitmq')).match(/Created user '\w+'/g)).toEqual([
    "Created user 'admin'",
  ]);
});

test.concurrent('PgBouncer, in front of PostgreSQL, stays up through renewals and a CA rotation', async () => {
  const example = await startExample('pgbouncer', '45s');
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
  const example = await startExample('mosquitto', '45s');
  const users = await example.ns.exec('mosquitto-0', ['ps', '-o', 'user,comm'], { container: 'mosquitto' });
  expect(users).toMatch(/^mosquitt\w* +mosquitto$/m);
  await throughRotationByReplacement(example, {
    image: 'eclipse-mosquitto',
    command: 'mosquitto_pub -h "$HOST" -p 8883 --cafile ca.crt --cert tls.crt --key tls.key -q 1 -t test -m hello',
    refusal: /unknown ca|connection was lost|TLS error|Protocol error/,
    port: 8883,
  });
});
