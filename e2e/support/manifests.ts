import { INJECT_ANNOTATION } from '../../shared/contract/names.ts';
import type { Manifest } from './api.ts';
import { APP_UID } from './images.ts';

export interface PodOptions {
  /** Also the value of the label `app`. */
  name?: string;
  /** A name that `cluster.load` gave. */
  image: string;
  /** By default, one that sleeps. */
  command?: string[];
  /** False leaves out `podtls.io/inject`. */
  inject?: boolean;
  annotations?: Record<string, string>;
  labels?: Record<string, string>;
  /** Fields that replace those of the container, whose name is `app`. */
  container?: object;
  /** Fields that replace those of the pod's spec. */
  spec?: object;
}

/** An annotated pod that passes Pod Security `restricted`, as UID 1000. */
export function pod(options: PodOptions): Manifest {
  const { name = 'app', image, command, inject = true } = options;
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name,
      labels: { app: name, ...options.labels },
      annotations: { ...(inject && { [INJECT_ANNOTATION]: 'true' }), ...options.annotations },
    },
    spec: {
      // Most test apps are PID 1 and so ignore SIGTERM.
      terminationGracePeriodSeconds: 1,
      securityContext: { runAsNonRoot: true, runAsUser: APP_UID, seccompProfile: { type: 'RuntimeDefault' } },
      containers: [container({ image, ...(command && { command }), ...options.container })],
      ...options.spec,
    },
  };
}

/** A container that passes Pod Security `restricted`. */
export function container(fields: object): Manifest {
  return {
    name: 'app',
    command: ['sleep', '86400'],
    imagePullPolicy: 'Never',
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
    ...fields,
  };
}

export function deployment({ metadata: { name, ...metadata }, spec }: Manifest, replicas = 1): Manifest {
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name },
    spec: { replicas, selector: { matchLabels: metadata.labels }, template: { metadata, spec } },
  };
}

/** A dual-stack Service for the pods with the label `app: NAME`. */
export function service(name: string, port: number, spec: object = {}): Manifest {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name },
    spec: { selector: { app: name }, ports: [{ port }], ipFamilyPolicy: 'PreferDualStack', ...spec },
  };
}
