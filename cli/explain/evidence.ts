/** Reads all that bears on one pod. Only the pod itself is required, and no Secret is among it. */

import type { V1Deployment, V1Namespace, V1Pod } from '@kubernetes/client-node';
import type { NameFacts } from '../../issuer/index.ts';
import {
  type Domains,
  domainsOf,
  NAME_RESOLVERS,
  SelectorIndex,
  trimNode,
  trimPod,
  trimService,
} from '../../issuer/index.ts';
import { refOf } from '../../kube/cluster.ts';
import {
  CLASSES,
  type CredentialClass,
  DEPLOYMENTS,
  EVENTS,
  NAMESPACES,
  NODES,
  POD_LISTENERS,
  SERVICES,
} from '../../kube/resources.ts';
import { parseNameEntry } from '../../shared/annotations/name-entry.ts';
import { sidecarConfigOf } from '../../shared/contract/injected-pod.ts';
import { ISSUER_SERVICE } from '../../shared/contract/names.ts';
import type { SidecarConfig } from '../../shared/contract/sidecar-config.ts';
import { unique } from '../../shared/values/list.ts';
import { ifKnown, type Known, type Reader, UNKNOWN } from '../cluster/client.ts';
import { findInstallation, type Installation } from '../cluster/installation.ts';
import { type PodEvent, podtlsEvents } from '../cluster/pods.ts';

export interface Evidence {
  pod: V1Pod;
  namespace: Known<V1Namespace | undefined>;
  installation: Installation;
  events: PodEvent[];
  /** Undefined for a pod without a sidecar. */
  injected?: Injected;
  missingRights: string[];
}

export interface Injected {
  config: SidecarConfig;
  classes: Map<string, Known<CredentialClass | undefined>>;
  facts: NameFacts;
  /** False if a Service, node or listener may exist that `facts` lacks. */
  factsComplete: boolean;
  domains: Domains;
  issuer: Known<V1Deployment | undefined>;
}

export async function gather(client: Reader, pod: V1Pod, podtlsNamespace?: string): Promise<Evidence> {
  const ref = refOf(pod);
  const config = sidecarConfigOf(pod);
  const [installation, namespace, events] = await Promise.all([
    findInstallation(client, podtlsNamespace ?? config?.issuer.host.split('.')[1]),
    client.optional('get namespaces', client.get(NAMESPACES, { name: ref.namespace ?? '' })),
    client.optional(
      'list events',
      client.list(EVENTS, ref.namespace, { fieldSelector: `involvedObject.uid=${pod.metadata?.uid}` }),
    ),
  ]);
  const injected = config && (await gatherInjected(client, pod, config, installation));
  const missingRights = [...client.missingRights].sort();
  return { pod, namespace, installation, events: podtlsEvents(ifKnown(events) ?? [], pod), injected, missingRights };
}

async function gatherInjected(
  client: Reader,
  pod: V1Pod,
  config: SidecarConfig,
  { namespace }: Installation,
): Promise<Injected> {
  const readClass = async (name: string) =>
    [name, await client.optional(`get ${CLASSES.plural}`, client.get(CLASSES, { name }))] as const;
  const [classes, surroundings, issuer] = await Promise.all([
    Promise.all(unique(config.credentials.map(({ request }) => request.class)).map(readClass)),
    gatherFacts(client, pod, config),
    client.optional(`get deployments in ${namespace}`, client.get(DEPLOYMENTS, { namespace, name: ISSUER_SERVICE })),
  ]);
  const settings = ifKnown(issuer)?.spec?.template.spec?.containers[0]?.env?.find(
    ({ name }) => name === 'PODTLS_SETTINGS',
  );
  const domains = domainsOf({
    clusterDomain: 'cluster.local',
    trustDomain: '',
    ...JSON.parse(settings?.value ?? '{}'),
  });
  return { config, classes: new Map(classes), ...surroundings, domains, issuer };
}

async function gatherFacts(
  client: Reader,
  pod: V1Pod,
  { credentials }: SidecarConfig,
): Promise<Pick<Injected, 'facts' | 'factsComplete'>> {
  const { namespace, nodeName, uid } = trimPod(pod);
  const entries = credentials.flatMap(({ request }) => request.names.map(parseNameEntry));
  const reads = new Set(entries.flatMap(({ kind }) => NAME_RESOLVERS[kind].reads));
  const answers = await Promise.all([
    reads.has('services') ? client.optional('list services', client.list(SERVICES, namespace)) : [],
    nodeName && reads.has('node') ? client.optional('get nodes', client.get(NODES, { name: nodeName })) : undefined,
    reads.has('listeners')
      ? client.optional('get podlisteners', client.get(POD_LISTENERS, { namespace, name: `pod-${uid}` }))
      : undefined,
  ]);
  const services = (ifKnown(answers[0]) ?? []).map(trimService);
  const node = ifKnown(answers[1]);
  const index = new SelectorIndex();
  for (const service of services) index.add(service);
  const facts: NameFacts = {
    selectingServices: (selected) => index.selecting(selected),
    service: (_namespace, name) => services.find((service) => service.name === name),
    node: () => node && trimNode(node),
    listeners: () => ifKnown(answers[2])?.spec?.listeners,
  };
  return { facts, factsComplete: !answers.includes(UNKNOWN) };
}
