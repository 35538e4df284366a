// Takes about 120 s.
// Both sources need Helm values, and they share one cluster because a cluster is dear.
import { beforeAll, describe } from 'vitest';
import { type Cluster, dedicatedCluster, installPodtls, type Namespace } from '../support/index.ts';
import { kerberosImage } from '../support/kerberos-image.ts';
import { kerberosTests } from './support/kerberos-tests.ts';
import { SECRET_NAMESPACES, secretTests } from './support/secret-source-tests.ts';

let cluster: Cluster;
const listed: Record<string, Namespace> = {};

beforeAll(async () => {
  const variant = await kerberosImage();
  cluster = await dedicatedCluster({ install: false });
  // The chart puts a Role in each, so they come first.
  for (const name of SECRET_NAMESPACES) listed[name] = await cluster.namespace({ name, waitForTrust: false });
  const [repository, tag] = (await cluster.load(variant)).split(':');
  const values = { issuer: { image: { repository, tag } }, secretSource: { namespaces: SECRET_NAMESPACES } };
  await installPodtls(cluster, { values });
});

describe.concurrent('sources', () => {
  describe('Kerberos', () => kerberosTests(() => cluster));
  describe('existing Secrets', () => secretTests(listed));
});
