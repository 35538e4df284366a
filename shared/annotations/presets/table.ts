import { etcd } from './etcd.ts';
import { go } from './go.ts';
import { haproxy } from './haproxy.ts';
import { jetty } from './jetty.ts';
import { mariadb } from './mariadb.ts';
import { mongodb } from './mongodb.ts';
import { nginx } from './nginx.ts';
import { postgresql } from './postgresql.ts';
import type { Preset } from './preset.ts';
import { rabbitmq } from './rabbitmq.ts';
import { redis } from './redis.ts';
import { tomcat } from './tomcat.ts';
import { zookeeper } from './zookeeper.ts';

/** An app gets a line here once its example passes on the real cluster. */
export const PRESETS = {
  etcd,
  go,
  haproxy,
  jetty,
  mariadb,
  mongodb,
  nginx,
  postgresql,
  rabbitmq,
  redis,
  tomcat,
  zookeeper,
} satisfies Record<string, Preset>;

export type App = keyof typeof PRESETS;
