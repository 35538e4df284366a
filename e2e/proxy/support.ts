import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { expect } from 'vitest';
import { type Cluster, defer, eventually, type Manifest, type Namespace } from '../support/index.ts';
import { ROOT } from '../support/settings.ts';
import { healthOf } from '../support/verdict.ts';

/** A script for busybox that serves "ok" at `address`. */
export const httpd = (address: string) => ['sh', '-c', `echo ok >/tmp/index.html; exec httpd -f -h /tmp -p ${address}`];

/** Gives the pod once its condition has this reason. */
export function withReason(ns: Namespace, name: string, reason: string): Promise<Manifest> {
  return eventually(
    async () => {
      const pod = await ns.get('Pod', name);
      expect(healthOf(pod)?.reason, healthOf(pod)?.message).toBe(reason);
      return pod;
    },
    { timeout: 150_000, interval: 1000 },
  );
}

/** A TLS connection that stays open. */
export async function dial({ network }: Cluster, host: string, port: number, options: object) {
  const socket = connect({ socket: await network.connect(host, port), host, ...options }).on('error', () => {});
  defer(() => void socket.destroy());
  await once(socket, 'secureConnect');
  return socket;
}

/** Runs a script in the cluster's network until the test ends, and resolves once it has printed `ready`. */
export async function runInBackground(cluster: Cluster, script: string, ready: string): Promise<void> {
  // The script ends when its input closes, since ending nsenter would leave its child running.
  const guarded = `exec 3<&0; ${script.trim()} & read -r _ <&3; kill $!`;
  const argv = [join(ROOT, 'e2e/cluster/cluster'), 'exec', 'bash', '-c', guarded];
  const child = spawn('bash', argv, { env: { ...process.env, CLUSTER_DIR: cluster.dir } });
  defer(() => void child.stdin.end());
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  await eventually(() => expect(output).toContain(ready), { timeout: 180_000 });
}

export async function proxyMetric(cluster: Cluster, ip: string, pattern: string): Promise<number> {
  const { text } = await cluster.network.request(`http://${ip}:9405/metrics`);
  return Number(new RegExp(`^podtls_proxy_${pattern}.* (\\d+)$`, 'm').exec(text)?.[1]);
}
