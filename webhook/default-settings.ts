import { version } from '../package.json';
import type { InjectionSettings } from './settings.ts';

/** What the chart's default values tell the webhook. A test compares them with the chart. */
export const DEFAULT_INJECTION: InjectionSettings = {
  namespace: 'podtls',
  image: `podtls:${version}`,
  imagePullPolicy: 'IfNotPresent',
  imagePullSecrets: [],
  resources: {
    requests: { cpu: '5m', memory: '24Mi' },
    limits: { cpu: '500m', memory: '96Mi' },
    guaranteedCpu: '100m',
  },
  eviction: true,
  readOnlyMounts: false,
  presets: {},
};
