import { CONFIG_ENV, POD_IPS_ENV, type SidecarConfig } from '../shared/contract/sidecar-config.ts';
import { readSettings } from '../shared/process/settings.ts';
import { canonicalIps } from '../shared/values/ip.ts';
import { splitList } from '../shared/values/list.ts';

export interface PodEnvironment {
  config: SidecarConfig;
  podIPs: string[];
  /** PKCS#12 passwords, by credential. */
  passwords: Map<string, string>;
}

export function readEnvironment(environment: NodeJS.ProcessEnv): PodEnvironment {
  const config = readSettings<SidecarConfig>(environment, CONFIG_ENV);
  const passwords = config.credentials.flatMap(({ request, passwordEnv }) => {
    const password = passwordEnv && environment[passwordEnv];
    // A Secret made with `echo` ends in a line break, which Java does not accept in a password.
    return password === undefined ? [] : [[request.credential, password.replace(/[\r\n]+$/, '')] as const];
  });
  return { config, podIPs: canonicalIps(splitList(environment[POD_IPS_ENV] ?? '')), passwords: new Map(passwords) };
}
