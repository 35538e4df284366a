import type { Reload, ReloadOf } from '../../../shared/contract/sidecar-config.ts';
import { execReload } from './exec.ts';
import { httpReload } from './http.ts';
import type { ReloadMethod } from './method.ts';
import { signalReload } from './signal.ts';

const RELOAD_METHODS: { [Kind in Reload['kind']]: ReloadMethod<ReloadOf<Kind>> | undefined } = {
  http: httpReload,
  signal: signalReload,
  exec: execReload,
  // The issuer replaces the pod.
  evict: undefined,
  auto: undefined,
};

export function reloadMethodOf(setting: Reload | undefined): ReloadMethod | undefined {
  return setting && RELOAD_METHODS[setting.kind];
}

export function tellsApp(setting: Reload | undefined): boolean {
  return reloadMethodOf(setting) !== undefined;
}
