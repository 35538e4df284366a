import type { NameKind } from '../../../shared/annotations/name-entry.ts';
import type { NameResolver } from '../name.ts';
import { dns } from './dns.ts';
import { external } from './external.ts';
import { ip } from './ip.ts';
import { listenerVolume } from './listener-volume.ts';
import { node } from './node.ts';
import { pod } from './pod.ts';
import { service } from './service.ts';
import { services } from './services.ts';
import { spiffe } from './spiffe.ts';

export const NAME_RESOLVERS: Record<NameKind, NameResolver> = {
  pod,
  services,
  service,
  spiffe,
  node,
  external,
  'listener-volume': listenerVolume,
  dns,
  ip,
};
