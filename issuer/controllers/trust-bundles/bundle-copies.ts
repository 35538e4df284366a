/**
 * The copies of a class's bundle outside tenants' namespaces: a ConfigMap in podtls's own, for `podtls ca export`, and
 * a ClusterTrustBundle. The class owns both, so Kubernetes deletes them with it.
 */

import type { V1ObjectMeta } from '@kubernetes/client-node';
import { hasStatus, ignoring, type KubeObject, type Resource } from '../../../kube/cluster.ts';
import { CLASSES, CONFIG_MAPS } from '../../../kube/resources.ts';
import { MANAGED_BY_US } from '../../../kube/secrets.ts';
import { BUNDLE_KEY, bundleConfigMapName } from '../../../shared/contract/names.ts';
import { bundlePem, parseCertificates } from '../../../shared/x509/certificate.ts';
import type { OwnObjects } from '../../cache/own-objects.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { type ClassBundle, type Content, MAX_BYTES } from './plan.ts';
import type { Write } from './write-queue.ts';

export interface Copy {
  /** The name of the copy in messages. */
  key: string;
  className: string;
  write: Write;
}

interface ClusterTrustBundle extends KubeObject {
  spec: { signerName: string; trustBundle: string };
}

/** A ClusterTrustBundle is the same in each of these API versions. A cluster may serve any of them, or none. */
const CLUSTER_TRUST_BUNDLES = ['v1', 'v1beta1', 'v1alpha1'].map(
  (version): Resource<ClusterTrustBundle> => ({
    apiVersion: `certificates.k8s.io/${version}`,
    kind: 'ClusterTrustBundle',
    plural: 'clustertrustbundles',
  }),
);
/** An API that may not exist is not watched. The bundle is applied again this often instead. */
const REAPPLY_MS = 120_000;

export class BundleCopies {
  readonly #runtime: Runtime;
  readonly #own: OwnObjects;
  #appliedAt = new Map<string, number>();

  constructor(runtime: Runtime, own: OwnObjects) {
    this.#runtime = runtime;
    this.#own = own;
  }

  wanted(classes: ClassBundle[]): Copy[] {
    this.#appliedAt = new Map(classes.map(({ name }) => [name, this.#appliedAt.get(name) ?? 0]));
    return classes.flatMap(({ name, policy, content }) => {
      if (!policy || !content) return [];
      const isWanted = policy.trust.clusterTrustBundle && content.text !== '';
      return [this.#configMap(name, content), this.#clusterTrustBundle(name, isWanted ? content : undefined)];
    });
  }

  #configMap(className: string, content: Content): Copy {
    const { cluster, settings } = this.#runtime;
    const ref = { namespace: settings.namespace, name: bundleConfigMapName(className) };
    const present = this.#own.configMap(ref.name);
    // A bundle that is too large is already reported in a condition, and an outdated copy must not be exported.
    const text = content.bytes <= MAX_BYTES ? content.text : '';
    const metadata = { ...present?.metadata, ...ref, ...this.#ownedBy(className) };
    const owner = metadata.ownerReferences?.[0]?.uid;
    const object = { metadata, data: { [BUNDLE_KEY]: text } };
    return {
      key: `the ConfigMap ${ref.namespace}/${ref.name}`,
      className,
      write: {
        version: content.digest + owner,
        isInPlace: () => present?.data?.[BUNDLE_KEY] === text && present.metadata?.ownerReferences?.[0]?.uid === owner,
        async send() {
          const writing = present ? cluster.replace(CONFIG_MAPS, object) : cluster.create(CONFIG_MAPS, object);
          await writing.catch(ignoring(409));
        },
      },
    };
  }

  /** Without `content`, a ClusterTrustBundle that an earlier spec asked for is deleted. */
  #clusterTrustBundle(className: string, content: Content | undefined): Copy {
    const { cluster, clock } = this.#runtime;
    const name = `podtls.io:${className}:bundle`;
    const metadata = { name, ...this.#ownedBy(className) };
    const remove = async (): Promise<void> => {
      for (const resource of CLUSTER_TRUST_BUNDLES) await cluster.delete(resource, { name }).catch(ignoring(403));
    };
    const apply = async (pem: string): Promise<void> => {
      // The API server refuses the whole bundle for one certificate that does not say that it is a CA.
      const trustBundle = bundlePem(parseCertificates(pem).filter(({ ca }) => ca));
      for (const resource of CLUSTER_TRUST_BUNDLES) {
        try {
          await cluster.apply(resource, { metadata, spec: { signerName: `podtls.io/${className}`, trustBundle } });
          this.#appliedAt.set(className, clock.now());
          return;
        } catch (error) {
          if (!hasStatus(error, 404)) throw error;
        }
      }
      throw new Error('this cluster does not serve that API: enable it, or remove spec.trust.clusterTrustBundle');
    };
    const isFresh = clock.now() - (this.#appliedAt.get(className) ?? 0) < REAPPLY_MS;
    return {
      key: `the ClusterTrustBundle ${name}`,
      className,
      write: {
        version: `${content?.digest}${metadata.ownerReferences?.[0]?.uid}`,
        isInPlace: (isWritten) => isWritten && (!content || isFresh),
        send: content ? () => apply(content.text) : remove,
      },
    };
  }

  #ownedBy(name: string): V1ObjectMeta {
    const { apiVersion, kind } = CLASSES;
    const uid = this.#own.classes.get(name)?.metadata?.uid ?? '';
    return { labels: MANAGED_BY_US, ownerReferences: [{ apiVersion, kind, name, uid }] };
  }
}
