import { generateKeyPairSync } from 'node:crypto';
import { CLASSES, CONFIG_MAPS } from '../../../../kube/resources.ts';
import { createRoot } from '../../../../shared/x509/authority.ts';
import { NAMESPACE } from '../../../support/rig.ts';

export const trustOf = ({ cluster }, namespace = NAMESPACE) =>
  cluster.list(CONFIG_MAPS, { namespace, name: 'podtls-trust' })[0]?.data;
export const statusOf = ({ cluster }, name = 'default') => cluster.list(CLASSES, { name })[0].status;
export const conditionOf = (rig, type, name?) => statusOf(rig, name).conditions.find((each) => each.type === type);
export const rootsIn = (pem) => pem.match(/BEGIN/g).length;

/** Distinct roots, of at least this size in all. Long names make them few, since each root costs CPU to parse. */
export function bundleOf(bytes) {
  const keys = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const validity = { notBefore: Date.now(), notAfter: Date.now() + 86_400_000 };
  let pem = '';
  while (pem.length < bytes) pem += createRoot(keys, `Root ${pem.length}`.padEnd(4000, '.'), validity);
  return pem;
}
