/** What an admin does with the files in examples/own-ca. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { type Cluster, eventually, type Manifest, PODTLS_NAMESPACE } from '../../support/index.ts';
import { ROOT } from '../../support/settings.ts';

export function example(name: string): Manifest {
  return parse(readFileSync(join(ROOT, 'examples/own-ca', `${name}.yaml`), 'utf8'));
}

export function putRoots(cluster: Cluster, name: string, pem: string): Promise<Manifest> {
  const metadata = { namespace: PODTLS_NAMESPACE, name };
  return cluster.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { 'ca.crt': pem } });
}

/** Waits until the class's Ready condition has this reason for its present spec, and gives the message. */
export function classBecomes(cluster: Cluster, name: string, reason: string): Promise<string> {
  return eventually(async () => {
    const { metadata, status } = await cluster.get('CredentialClass', name);
    const [ready] = status.conditions;
    if (ready.reason !== reason || ready.observedGeneration !== metadata.generation)
      throw new Error(JSON.stringify(ready));
    return ready.message;
  });
}

export async function issuerMay(cluster: Cluster, resourceAttributes: object): Promise<boolean> {
  const user = `system:serviceaccount:${PODTLS_NAMESPACE}:podtls-issuer`;
  const review = { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview' };
  return (await cluster.create({ ...review, spec: { user, resourceAttributes } })).status.allowed;
}

const CSR_API = 'certificates.k8s.io';

export const RIGHTS = {
  createCsr: { verb: 'create', group: CSR_API, resource: 'certificatesigningrequests' },
  approve: (name: string) => ({ verb: 'approve', group: CSR_API, resource: 'signers', name }),
  askCertManager: (namespace: string) => ({
    verb: 'create',
    group: 'cert-manager.io',
    resource: 'certificaterequests',
    namespace,
  }),
};
