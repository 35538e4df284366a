/** Stand-ins for the public images of Mosquitto, NATS and RabbitMQ. */
import { dirname } from 'node:path';
import type { Image } from './image-cache.ts';
import { droppingRoot, programImage } from './images.ts';
import { tools } from './run.ts';

/** It starts as root, and Mosquitto itself changes to the user of its name. */
export function mosquittoImage(): Promise<Image> {
  return programImage({
    name: 'eclipse-mosquitto',
    debianStable: true,
    programs: ['/usr/sbin/mosquitto', '/usr/bin/mosquitto_pub'],
    users: { mosquitto: 1883 },
    config: { Cmd: ['mosquitto', '-c', '/mosquitto/config/mosquitto.conf'] },
  });
}

export function natsImage(): Promise<Image> {
  const config = { Entrypoint: ['nats-server'] };
  return programImage({ name: 'nats', debianStable: true, programs: ['/usr/sbin/nats-server'], shell: false, config });
}

export async function rabbitmqImage(): Promise<Image> {
  const [server = ''] = await tools('upstream-rabbitmq');
  const home = dirname(dirname(server));
  // One scheduler that does not spin, and a cache period that suits certificates of a minute.
  const small = '+S 1 +sbwt none +sbwtdcpu none +sbwtdio none -ssl ssl_pem_cache_clean 3000';
  const spec = {
    name: 'rabbitmq',
    paths: [`${home}/lib/erlang`, `${home}/lib/rabbitmq`],
    writable: ['/var/lib/rabbitmq'],
    env: {
      PATH: `${home}/lib/rabbitmq/sbin:${home}/lib/erlang/bin:/usr/local/bin:/usr/bin`,
      HOME: '/var/lib/rabbitmq',
      LANG: 'C.UTF-8',
      RABBITMQ_MNESIA_BASE: '/var/lib/rabbitmq/mnesia',
      RABBITMQ_LOG_BASE: '/tmp',
      RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: small,
    },
  };
  return programImage(droppingRoot('rabbitmq', 999, spec));
}
