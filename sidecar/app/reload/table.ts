import type { Reload, ReloadOf } from '../../../shared/contract/sidecar-config.ts';
import { evictReload } from './evict.ts';
import { execReload } from './exec.ts';
import { httpReload } from './http.ts';
import type { ReloadMethod } from './method.ts';
import { signalReload } from './signal.ts';

export const RELOAD_METHODS: { [Kind in Reload['kind']]: ReloadMethod<ReloadOf<Kind>> } = {
  http: httpReload,
  signal: signalReload,
  exec: execReload,
  evict: evictReload,
};
