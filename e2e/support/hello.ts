import { readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import type { Manifest } from './api.ts';
import { nodeImage } from './images.ts';
import type { Namespace } from './namespace.ts';

export const HELLO_PORT = 8443;

/** Starts examples/quickstart, with only its image changed. Gives the pod once it is ready. */
export async function startHello(ns: Namespace): Promise<Manifest> {
  const [pod, service] = parseAllDocuments(readFileSync('examples/quickstart/hello.yaml', 'utf8')).map((each) =>
    each.toJS(),
  );
  pod.spec.containers[0].image = await ns.cluster.load(nodeImage());
  await ns.create(service);
  await ns.create(pod);
  return ns.ready('hello');
}

export function restartsOf({ status }: Manifest): number[] {
  return [...status.initContainerStatuses, ...status.containerStatuses].map(({ restartCount }) => restartCount);
}
