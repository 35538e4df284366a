/** Local builds of the programs whose public images the examples name, with those images' users and stop signals. */
import { etcdImage, mariadbImage, mongoImage, pgbouncerImage, postgresImage, redisImage } from './database-images.ts';
import type { Image } from './image-cache.ts';
import { busyboxImage, nodeImage, programImage } from './images.ts';
import { jettyImage, temurinImage, tomcatImage, zookeeperImage } from './java-images.ts';
import { mosquittoImage, natsImage, rabbitmqImage } from './message-broker-images.ts';
import { goImage, haproxyImage, httpdImage, nginxImage, nodeExporterImage } from './web-server-images.ts';

/** By the repository of the public image that each one stands in for. */
const IMAGES: Record<string, () => Promise<Image>> = {
  'alpine/openssl': () => programImage({ name: 'openssl', programs: ['openssl'] }),
  busybox: busyboxImage,
  'curlimages/curl': () => programImage({ name: 'curl', programs: ['curl'] }),
  'eclipse-mosquitto': mosquittoImage,
  'eclipse-temurin': temurinImage,
  'edoburu/pgbouncer': pgbouncerImage,
  golang: goImage,
  haproxy: haproxyImage,
  httpd: httpdImage,
  jetty: jettyImage,
  mariadb: mariadbImage,
  mongo: mongoImage,
  nats: natsImage,
  nginx: nginxImage,
  node: nodeImage,
  postgres: postgresImage,
  'prom/node-exporter': nodeExporterImage,
  'prom/prometheus': () => programImage({ name: 'prometheus', programs: ['upstream-prometheus'] }),
  'quay.io/coreos/etcd': etcdImage,
  rabbitmq: rabbitmqImage,
  redis: redisImage,
  tomcat: tomcatImage,
  zookeeper: zookeeperImage,
};

export function standInFor(image: string): Promise<Image> {
  const build = IMAGES[image.replace(/:.*/, '')];
  if (!build) throw new Error(`no local image stands in for ${image}`);
  return build();
}
