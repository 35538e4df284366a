/** Every version of a namespace's pods, from one watch. Polling would miss a verdict that lasts a moment. */
import { once } from 'node:events';
import { get } from 'node:https';
import { createInterface } from 'node:readline';
import { connect } from 'node:tls';
import { connectionTo } from '../../support/connection.ts';
import { defer, isReady, type Manifest, type Namespace } from '../../support/index.ts';

export class PodHistory {
  /** Start it before the pods are created. */
  static async of(ns: Namespace): Promise<PodHistory> {
    const { network, server, credentials } = connectionTo(ns.cluster.dir);
    const url = new URL(`${server}/api/v1/namespaces/${ns.name}/pods?watch=true&resourceVersion=0`);
    const socket = await network.connect(url.hostname, Number(url.port));
    const call = get(url, { createConnection: () => connect({ ...credentials, socket, host: url.hostname }) });
    defer(() => call.destroy());
    const [response] = await once(call, 'response');
    const history = new PodHistory();
    const end = () => {
      history.#hasEnded = true;
    };
    call.on('error', end);
    createInterface(response)
      .on('line', (line) => history.#changes.push(JSON.parse(line)))
      .on('error', end)
      .on('close', end);
    return history;
  }

  readonly #changes: { type: string; object: Manifest }[] = [];
  #hasEnded = false;

  /** The versions of the pods with the label `app: APP`, oldest first. */
  versions(app: string): Manifest[] {
    if (this.#hasEnded) throw new Error('the watch on the pods has ended');
    return this.#changes.map(({ object }) => object).filter(({ metadata }) => metadata.labels?.app === app);
  }

  /** The latest version of each of those pods, the deleted ones included, in the order of their creation. */
  pods(app: string): Manifest[] {
    return [...new Map(this.versions(app).map((each) => [each.metadata.uid, each])).values()];
  }

  /** Those that a Service would send clients to. */
  serving(app: string): Manifest[] {
    return this.pods(app).filter((each) => isReady(each) && !each.metadata.deletionTimestamp);
  }
}
