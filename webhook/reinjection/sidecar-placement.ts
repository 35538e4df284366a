/** Adds the sidecar to a pod, or brings an earlier one up to date. */
import type { V1Container, V1EnvVar, V1PodSpec, V1ResourceRequirements } from '@kubernetes/client-node';
import type { PodRequest } from '../../shared/annotations/parse.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { append, type Operation } from '../inject/patch.ts';
import { afterMeshProxies, type PlacedContainer } from '../inject/pod.ts';
import { type ProbePlan, planProbes } from '../inject/probes.ts';
import { buildSidecar, containersVariable } from '../inject/sidecar.ts';
import { chooseForSidecar, metricsPortOf, type SidecarInputs } from '../inject/sidecar-choices.ts';
import { amountIn, amountOf, BOUNDS } from '../resources/amounts.ts';
import { defaultLimitsOf, itemsOf } from '../resources/fit-to-limits.ts';
import { findResourceProblem } from '../resources/problems.ts';
import type { InjectionContext } from '../settings.ts';
import { containersSeenBy, contains, isReloadContainer, type Survey } from './earlier-injection.ts';
import { readStamp, type Stamp, securityDigest, stampOf, stampVariable } from './stamp.ts';

export interface Placement {
  /** The present index of the last init container that starts before the sidecar, or -1. */
  startsAfter: number;
  /** Whether the pod's sidecar was made for these annotations by this release, and so stays. */
  isKept: boolean;
  operations: Operation[];
  /** The app's probes that the sidecar makes. */
  probes: ProbePlan;
}

export function placeSidecar(
  spec: V1PodSpec,
  request: PodRequest,
  found: Survey,
  context: InjectionContext,
): Placement {
  const { sidecar, others } = found;
  const inits = (spec.initContainers ?? []).filter((each) => each !== sidecar?.container);
  const plain = { ...spec, initContainers: inits.filter((each) => !isReloadContainer(each)) };
  const probes = planProbes(plain, request.credentials, metricsPortOf(plain, request));
  const inputs = { plain, request, context, probes };
  const containers = others.map(({ container }) => container);
  const updates = sidecar && update(inputs, sidecar, containersSeenBy(sidecar.container, containers));
  if (updates) return { startsAfter: sidecar.startOrder - 1, isKept: true, operations: updates, probes };

  const index = afterMeshProxies(inits);
  const value = buildSidecar(request, chooseForSidecar(inputs, containers), context);
  value.env?.push(stampVariable(stampOf(value, request)));
  checkResources(inputs, value, index);
  // The admission plugin AlwaysPullImages may have set this policy, and would then refuse a pod with any other.
  if (sidecar?.container.imagePullPolicy === 'Always') value.imagePullPolicy = 'Always';
  const pointer = `/spec/initContainers/${index}`;
  const removal: Operation[] = sidecar ? [{ op: 'remove', path: sidecar.pointer }] : [];
  const operations: Operation[] = spec.initContainers
    ? [...removal, { op: 'add', path: pointer, value }]
    : append('/spec/initContainers', undefined, [value]);
  operations.push({ op: 'add', path: `${pointer}/env/-`, value: containersVariable(containers) });
  return { startsAfter: afterMeshProxies(spec.initContainers) - 1, isKept: false, operations, probes };
}

function checkResources({ plain, context }: SidecarInputs, sidecar: V1Container, index: number): void {
  const injected = { ...plain, initContainers: (plain.initContainers ?? []).toSpliced(index, 0, sidecar) };
  const problem = findResourceProblem({ plain, injected, sidecar }, context);
  if (problem) throw new InvalidValue(problem);
}

/** Updates the fields that nobody else has changed since we wrote them. Undefined if the sidecar has to be replaced. */
function update(inputs: SidecarInputs, placed: PlacedContainer, seen: V1Container[]): Operation[] | undefined {
  const { container: found, pointer } = placed;
  const stamp = readStamp(found);
  if (seen.length === 0 || !stamp.origin) return undefined;
  const ownSecurity = securityDigest(found) === stamp.security;
  const choices = chooseForSidecar(inputs, seen, ownSecurity ? undefined : (found.securityContext ?? {}));
  const wanted = buildSidecar(inputs.request, choices, inputs.context);
  const next: Stamp = stampOf(wanted, inputs.request);
  if (next.origin !== stamp.origin || !isIntact(found, wanted)) return undefined;

  const operations: Operation[] = [];
  if (!ownSecurity) next.security = stamp.security ?? '';
  else if (next.security !== stamp.security) {
    operations.push({ op: 'add', path: `${pointer}/securityContext`, value: wanted.securityContext });
  }
  if (!isAsWritten(found.resources ?? {}, stamp.resources ?? {}, inputs.context))
    next.resources = stamp.resources ?? {};
  else {
    checkResources(inputs, wanted, placed.startOrder);
    if (JSON.stringify(next.resources) !== JSON.stringify(stamp.resources)) {
      operations.push({ op: 'add', path: `${pointer}/resources`, value: wanted.resources });
    }
  }
  return [
    ...operations,
    ...setVariables(placed, [...(wanted.env ?? []), stampVariable(next), containersVariable(seen)]),
  ];
}

/** Another webhook may move the image to a mirror or pin its digest, but another tag is another release. */
function isIntact(found: V1Container, wanted: V1Container): boolean {
  const tagOf = ({ image = '' }: V1Container) => /:([^:/@]+)(?:@|$)/.exec(image.replace(/@.*/, ''))?.[1];
  const names = wanted.env?.map(({ name }) => ({ name }));
  return (
    (tagOf(found) === undefined || tagOf(wanted) === undefined || tagOf(found) === tagOf(wanted)) &&
    contains(found, { restartPolicy: wanted.restartPolicy, volumeMounts: wanted.volumeMounts, env: names })
  );
}

/** Whether the requests and limits are still those that we wrote, apart from defaults that a LimitRange has added. */
function isAsWritten(
  found: V1ResourceRequirements,
  written: V1ResourceRequirements,
  context: InjectionContext,
): boolean {
  const items = itemsOf(context.limitRanges ?? [], 'Container');
  return BOUNDS.every((bound) =>
    Object.keys({ ...found[bound], ...written[bound] }).every((resource) => {
      const ours = amountOf(written, bound, resource);
      const filled = items.map((item) =>
        amountIn(bound === 'limits' ? defaultLimitsOf(item) : item.defaultRequest, resource),
      );
      return (ours === undefined ? filled : [ours]).includes(amountOf(found, bound, resource));
    }),
  );
}

function setVariables({ container: { env = [] }, pointer }: PlacedContainer, wanted: V1EnvVar[]): Operation[] {
  return wanted.flatMap(({ name, value }): Operation[] => {
    const index = env.findIndex((each) => each.name === name);
    if (value === undefined || env[index]?.value === value) return [];
    return [{ op: 'replace', path: `${pointer}/env/${index}`, value: { name, value } }];
  });
}
