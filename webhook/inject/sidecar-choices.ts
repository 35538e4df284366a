/** Everything about the sidecar that depends on the pod's spec. */
import type { V1Container, V1PodSpec, V1ResourceRequirements, V1SecurityContext } from '@kubernetes/client-node';
import type { PodRequest } from '../../shared/annotations/parse.ts';
import { fitResources } from '../resources/fit-to-limits.ts';
import { withinTotal } from '../resources/once-mode.ts';
import { chooseResources } from '../resources/sidecar-resources.ts';
import type { InjectionContext } from '../settings.ts';
import { type Observation, observationOf } from './observation.ts';
import { afterMeshProxies } from './pod.ts';
import type { ProbePlan } from './probes.ts';
import { chooseProxies, type ProxyChoice, withRoomForProxies } from './proxy.ts';
import { checkProxyPorts } from './proxy-ports.ts';
import { chooseIdentity, type SidecarIdentity } from './security-context.ts';

const DEFAULT_METRICS_PORT = 9405;

/** What the sidecar is made from. */
export interface SidecarInputs {
  /** The pod without our containers. */
  plain: V1PodSpec;
  request: PodRequest;
  context: InjectionContext;
  probes: ProbePlan;
}

export interface Choices {
  identity: SidecarIdentity;
  metricsPort: number | undefined;
  /** One for each credential. */
  proxies: ProxyChoice[];
  observations: Observation[];
  resources: V1ResourceRequirements;
}

/** `imposed` is the sidecar's present security context, if another webhook or the user has changed it. */
export function chooseForSidecar(
  inputs: SidecarInputs,
  containers: V1Container[],
  imposed?: V1SecurityContext,
): Choices {
  const { plain, request, context, probes } = inputs;
  const identity = chooseIdentity(plain, containers, request, imposed);
  const metricsPort = metricsPortOf(plain, request);
  checkProxyPorts(plain, request.credentials, metricsPort);
  const proxies = chooseProxies(request.credentials, containers, probes);
  const observations = request.credentials.map((each) => observationOf(plain, containers, request, each, context));
  return { identity, metricsPort, proxies, observations, resources: resourcesFor(inputs, containers) };
}

export function metricsPortOf(spec: V1PodSpec, { options }: PodRequest): number | undefined {
  const port = options['metrics-port'] ?? (spec.hostNetwork || options.mode === 'once' ? 'off' : DEFAULT_METRICS_PORT);
  return port === 'off' ? undefined : port;
}

function resourcesFor({ plain, request, context }: SidecarInputs, containers: V1Container[]): V1ResourceRequirements {
  const { options, credentials } = request;
  const { resources: defaults, limitRanges = [] } = context;
  let usual = chooseResources(plain, containers, options, withRoomForProxies(defaults, credentials));
  if (options.mode === 'once') {
    const later = { ...plain, initContainers: plain.initContainers?.slice(afterMeshProxies(plain.initContainers)) };
    usual = withinTotal(usual, later, options, defaults);
  }
  return fitResources(usual, { pod: plain, options, defaults, limitRanges });
}
