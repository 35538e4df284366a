/** Reads the usual forms of a kubeconfig, for a machine that has no kubectl. */
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { createTransport } from '../../kube/transport.ts';
import { messageOf } from '../../shared/values/errors.ts';
import { EXIT, Failure } from '../outcome.ts';
import type { Connection } from './client.ts';

export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
  as?: string;
}

export interface ClusterEnvironment {
  KUBECONFIG?: string;
  KUBERNETES_SERVICE_HOST?: string;
}

export function connectDirectly(flags: ClusterFlags, environment: ClusterEnvironment): Connection {
  const config = merge(flags, environment);
  const name = flags.context ?? config.getCurrentContext();
  if (!config.getContextObject(name)) {
    const names = config.getContexts().map((context) => context.name);
    const problem = name ? `no context "${name}"` : 'no current context';
    throw new Failure(
      EXIT.usage,
      `the kubeconfig has ${problem}: pass --context with one of ${names.join(', ') || '(none)'}`,
    );
  }
  config.setCurrentContext(name);
  if (!config.getCurrentCluster()?.server.startsWith('https://')) {
    throw new Failure(EXIT.usage, `the context "${name}" names no https:// server: choose another with --context`);
  }
  if (flags.as) config.users = config.users.map((user) => ({ ...user, impersonateUser: flags.as }));
  return {
    namespace: config.getContextObject(name)?.namespace,
    server: config.getCurrentCluster()?.server,
    send: createTransport(config),
  };
}

export function contextNames(flags: ClusterFlags, environment: ClusterEnvironment): string[] {
  return merge(flags, environment)
    .getContexts()
    .map(({ name }) => name);
}

/** The library's own merge fails on a name that two files hold, where kubectl takes the first. */
function merge({ kubeconfig }: ClusterFlags, { KUBECONFIG, KUBERNETES_SERVICE_HOST }: ClusterEnvironment): KubeConfig {
  const candidates = KUBECONFIG ? KUBECONFIG.split(delimiter) : [join(homedir(), '.kube', 'config')];
  const parts = (kubeconfig ? [kubeconfig] : candidates.filter(existsSync)).map(loadFile);
  const config = new KubeConfig();
  if (parts.length > 0) {
    config.loadFromOptions({
      clusters: parts.flatMap(({ clusters }) => clusters),
      users: parts.flatMap(({ users }) => users),
      contexts: parts.flatMap(({ contexts }) => contexts),
      currentContext: parts.find(({ currentContext }) => currentContext)?.currentContext ?? '',
    });
  } else if (KUBERNETES_SERVICE_HOST) config.loadFromCluster();
  else
    throw new Failure(
      EXIT.usage,
      `there is no kubeconfig at ${candidates.join(' or ')}: set KUBECONFIG, or pass --kubeconfig`,
    );
  return config;
}

function loadFile(file: string): KubeConfig {
  const config = new KubeConfig();
  try {
    config.loadFromFile(file, { onInvalidEntry: 'filter' });
    return config;
  } catch (error) {
    // The later lines of a parser's message quote the file, which holds credentials.
    const [cause] = messageOf(error).split('\n');
    throw new Failure(EXIT.usage, `cannot read the kubeconfig ${file} (${cause}): check it with kubectl config view`);
  }
}
