import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from './eventually.ts';
import type { PodOptions } from './manifests.ts';
import type { Namespace } from './namespace.ts';
import { ROOT } from './settings.ts';

export interface WitnessReport {
  /** Each time that the files were missing or did not belong together. */
  badFiles: string[];
  failures: string[];
  handshakes: number;
  lastHandshakeAt: number;
  /** The common names of the CAs that have signed the peer's certificates. */
  peerIssuers: string[];
  certificates: number;
  cert: string;
  ca: string;
}

export interface Witness {
  name: string;
  report(): Promise<WitnessReport>;
}

const APP = readFileSync(join(ROOT, 'e2e/support/witness-app.cjs'), 'utf8');

/** Starts pods that run witness-app.cjs, each against the next. */
export async function startWitnesses(ns: Namespace, pods: Partial<PodOptions>[]): Promise<Witness[]> {
  const started = await Promise.all(pods.map((options) => ns.startPod({ ...options, command: ['node', '-e', APP] })));
  const ask = async (ip: string, query = '') => (await ns.cluster.network.request(`http://${ip}:8080/${query}`)).body;
  const ips = started.map(({ status }) => status.podIP);
  for (const ip of ips) await eventually(() => ask(ip));
  for (const [index, ip] of ips.entries()) await ask(ip, `?peer=${ips[(index + 1) % ips.length]}`);
  return started.map(({ metadata, status }) => ({ name: metadata.name, report: () => ask(status.podIP) }));
}
