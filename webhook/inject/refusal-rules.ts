/** Pods that we cannot serve. Each rule returns the reason and the fix, or nothing. */

import type { V1NodeSelectorTerm } from '@kubernetes/client-node';
import { annotationKey, sourceOf } from '../../shared/annotations/credential.ts';
import type { PodRequest } from '../../shared/annotations/parse.ts';
import { methodOf } from '../../shared/annotations/reload.ts';
import { filesVolumeName } from '../../shared/contract/injected-pod.ts';
import { INJECT_ANNOTATION, SIDECAR_NAME } from '../../shared/contract/names.ts';
import type { Survey } from '../reinjection/earlier-injection.ts';
import type { InjectionSettings } from '../settings.ts';
import type { Pod } from './pod.ts';
import { reloadVolumes } from './reload-volume.ts';
import { metricsPortOf } from './sidecar-choices.ts';
import { ISSUER_VOLUME, STATE_VOLUME } from './volumes.ts';

type Rule = (pod: Pod, request: PodRequest, found: Survey, settings: InjectionSettings) => string | undefined;

const OPT_OUT = `set ${INJECT_ANNOTATION} to "false"`;
const OS_LABELS = ['kubernetes.io/os', 'beta.kubernetes.io/os'];

const windows: Rule = ({ spec }) => {
  const onlyWindows = ({ matchExpressions = [] }: V1NodeSelectorTerm): boolean =>
    matchExpressions.some(
      ({ key, operator, values }) => OS_LABELS.includes(key) && operator === 'In' && `${values}` === 'windows',
    );
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const isWindows =
    spec.os?.name === 'windows' ||
    spec.securityContext?.windowsOptions?.hostProcess ||
    OS_LABELS.some((label) => spec.nodeSelector?.[label] === 'windows') ||
    (terms.length > 0 && terms.every(onlyWindows));
  return isWindows ? `this is a Windows pod, and the podtls sidecar runs on Linux only: ${OPT_OUT}` : undefined;
};

const otherInjector: Rule = ({ metadata }) =>
  metadata?.annotations?.['autocert.step.sm/name'] === undefined
    ? undefined
    : `the pod has both autocert.step.sm/name and ${INJECT_ANNOTATION}, so two injectors would serve it: remove the autocert.step.sm annotations, or ${OPT_OUT}`;

const staticPod: Rule = ({ metadata }) =>
  metadata?.annotations?.['kubernetes.io/config.mirror'] === undefined
    ? undefined
    : `this mirrors a static pod, which the kubelet runs from a file and podtls cannot change: ${OPT_OUT} in that file`;

const containerName: Rule = (_pod, _request, { others }) =>
  others.some(({ container }) => container.name === SIDECAR_NAME)
    ? `container ${SIDECAR_NAME} has the name of the podtls sidecar: rename it, or ${OPT_OUT}`
    : undefined;

const volumeName: Rule = ({ spec }, { credentials }, { ourVolumes, others }) => {
  const needed = [
    STATE_VOLUME,
    ISSUER_VOLUME,
    ...credentials.map(filesVolumeName),
    ...credentials.flatMap(reloadVolumes).map(({ name }) => name),
  ];
  const clash = spec.volumes?.find(({ name }) => needed.includes(name) && !ourVolumes.has(name));
  if (!clash) return undefined;
  const user = others.find(({ container }) => container.volumeMounts?.some(({ name }) => name === clash.name));
  const where = user ? ` of container ${user.container.name}` : '';
  return `volume ${clash.name}${where} has a name that podtls needs: rename it, or ${OPT_OUT}`;
};

const unknownContainer: Rule = (_pod, { credentials }, { others }) => {
  const names = others.map(({ container }) => container.name);
  for (const { name, options } of credentials) {
    const unknown = options.containers?.find((wanted) => !names.includes(wanted));
    if (unknown)
      return `annotation ${annotationKey(name, 'containers')} names "${unknown}", but the containers are ${names.join(', ')}`;
  }
  return undefined;
};

const metricsPort: Rule = ({ spec }, request, { others }) => {
  const port = metricsPortOf(spec, request);
  const clash = others.find(({ container }) =>
    container.ports?.some(({ containerPort, protocol = 'TCP' }) => containerPort === port && protocol === 'TCP'),
  );
  return (
    clash &&
    `container ${clash.container.name} uses port ${port}, as the sidecar's metrics would: set podtls.io/metrics-port to another port, or "off"`
  );
};

const processNamespace: Rule = ({ spec }, { credentials }) => {
  const signalling = credentials.find(({ options }) => methodOf(options.reload).signalsProcess);
  if (!signalling || (!spec.hostPID && spec.shareProcessNamespace !== false)) return undefined;
  const field = spec.hostPID ? 'hostPID' : 'shareProcessNamespace: false';
  return `annotation ${sourceOf(signalling, 'reload')} sends a signal, which needs a process namespace of the pod's own: remove ${field}, or reload another way`;
};

const evictionIsOff: Rule = (_pod, { credentials }, _found, { eviction }) => {
  for (const credential of eviction ? [] : credentials) {
    const option = methodOf(credential.options.reload).evicts === 'always' ? 'reload' : 'on-trust-change';
    if (option === 'reload' || credential.onTrustChange === 'evict') {
      return (
        `annotation ${sourceOf(credential, option)} asks for the pod to be evicted, which is turned off in this cluster: ` +
        `set the Helm value eviction.enabled, or set ${annotationKey(credential.name, option)} to none`
      );
    }
  }
  return undefined;
};

const RULES = [
  windows,
  otherInjector,
  staticPod,
  containerName,
  volumeName,
  unknownContainer,
  metricsPort,
  processNamespace,
  evictionIsOff,
];

export function findPodProblem(
  pod: Pod,
  request: PodRequest,
  found: Survey,
  settings: InjectionSettings,
): string | undefined {
  for (const rule of RULES) {
    const problem = rule(pod, request, found, settings);
    if (problem) return problem;
  }
  return undefined;
}
