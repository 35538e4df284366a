import type { V1ConfigMap, V1MutatingWebhookConfiguration, V1Secret } from '@kubernetes/client-node';
import { type AnyInformer, Informer, withoutManagedFields } from '../../kube/informer.ts';
import { CLASSES, CONFIG_MAPS, type CredentialClass, SECRETS, WEBHOOK_CONFIGURATIONS } from '../../kube/resources.ts';
import { TRUST_CONFIG_MAP } from '../../shared/contract/names.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { type TrustConfigMap, trimTrustConfigMap } from './trust-config-map.ts';

/** The watch caches of podtls's own configuration and state. */
export class OwnObjects {
  readonly classes: Informer<CredentialClass, CredentialClass>;
  readonly trustConfigMaps: Informer<V1ConfigMap, TrustConfigMap>;
  readonly webhookConfigurations: Informer<V1MutatingWebhookConfiguration, V1MutatingWebhookConfiguration>;
  readonly #secrets: Informer<V1Secret, V1Secret | undefined>;
  readonly #configMaps: Informer<V1ConfigMap, V1ConfigMap>;
  readonly #namespace: string;

  /** `publishedChanged` is for the objects that trust is written to, and `changed` for the rest. */
  constructor(runtime: Runtime, changed: () => void, publishedChanged: (key: string) => void) {
    const { namespace, webhookConfiguration } = runtime.settings;
    this.#namespace = namespace;
    this.classes = new Informer(runtime, { resource: CLASSES, trim: withoutManagedFields, changed });
    this.trustConfigMaps = new Informer(runtime, {
      resource: CONFIG_MAPS,
      scope: { name: TRUST_CONFIG_MAP },
      trim: trimTrustConfigMap,
      changed: publishedChanged,
    });
    this.webhookConfigurations = new Informer(runtime, {
      resource: WEBHOOK_CONFIGURATIONS,
      scope: { name: webhookConfiguration },
      trim: withoutManagedFields,
      changed: publishedChanged,
    });
    this.#configMaps = new Informer(runtime, {
      resource: CONFIG_MAPS,
      scope: { namespace },
      trim: withoutManagedFields,
      changed,
    });
    this.#secrets = new Informer(runtime, {
      resource: SECRETS,
      scope: { namespace },
      trim: (secret) => (secret.type?.startsWith('helm.sh/') ? undefined : withoutManagedFields(secret)),
      changed,
    });
  }

  get informers(): AnyInformer[] {
    return [this.classes, this.trustConfigMaps, this.webhookConfigurations, this.#secrets, this.#configMaps];
  }

  /** The informers whose objects say what a class allows, and with which keys it signs. */
  get essential(): AnyInformer[] {
    return [this.classes, this.#secrets, this.#configMaps];
  }

  /** A Secret of podtls's namespace. */
  secret(name: string): V1Secret | undefined {
    return this.#secrets.get(name, this.#namespace);
  }

  configMap(name: string): V1ConfigMap | undefined {
    return this.#configMaps.get(name, this.#namespace);
  }
}
