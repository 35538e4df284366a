/** The few calls that the command makes, with the user's own rights. */
import type { IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import { ApiError, hasStatus, ignoring, type KubeObject, type Ref, type Resource } from '../../kube/cluster.ts';
import { readItems, TOO_LARGE } from '../../kube/json-stream.ts';
import { collectionPath, pathOf } from '../../kube/paths.ts';
import type { Call, Transport } from '../../kube/transport.ts';
import { messageOf } from '../../shared/values/errors.ts';
import { EXIT, Failure } from '../outcome.ts';

/** Takes the place of an answer that the user has no right to read. */
export const UNKNOWN = Symbol('unknown');
export type Known<T> = T | typeof UNKNOWN;

/** Keeps a Secret's data out of the answer. */
const METADATA_ONLY = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1';
const PAGE = '250';
/** The API server's own limit for one request. */
const PAGE_MS = 60_000;

export interface Connection {
  /** The namespace of the kubeconfig's context, if it has one. */
  namespace?: string;
  server?: string;
  send: Transport;
}

export class Client {
  /** The namespace of the kubeconfig's context. */
  readonly namespace: string;
  /** The rights for lack of which a call through `optional` was refused. */
  readonly missingRights = new Set<string>();
  readonly #send: Transport;
  readonly #server: string | undefined;

  constructor({ namespace, server, send }: Connection) {
    this.namespace = namespace || 'default';
    this.#server = server;
    this.#send = send;
  }

  get<T extends KubeObject>(resource: Resource<T>, { namespace, name }: Ref): Promise<T | undefined> {
    return this.#call<T>({ method: 'GET', path: pathOf(resource, namespace, name) }).catch(ignoring(404));
  }

  metadata(resource: Resource<KubeObject>, { namespace, name }: Ref): Promise<KubeObject | undefined> {
    const path = pathOf(resource, namespace, name);
    return this.#call<KubeObject>({ method: 'GET', path, accept: METADATA_ONLY }).catch(ignoring(404));
  }

  /** Objects are read one at a time, and only those that `keep` accepts stay in memory. */
  async list<T extends KubeObject>(
    resource: Resource<T>,
    namespace?: string,
    query: Record<string, string> = {},
    keep: (object: T) => boolean = () => true,
  ): Promise<T[]> {
    const found: T[] = [];
    const readPage = (response: IncomingMessage): Promise<{ metadata: { continue?: string } }> =>
      readItems(response, (item: T | typeof TOO_LARGE) => item !== TOO_LARGE && keep(item) && found.push(item));
    let next = '';
    do {
      const path = collectionPath(resource, { namespace }, { ...query, limit: PAGE, continue: next });
      const page = await this.#call(
        { method: 'GET', path, streamSignal: AbortSignal.timeout(PAGE_MS) },
        readPage,
      ).catch(ignoring(404));
      next = page?.metadata.continue ?? '';
    } while (next);
    return found;
  }

  async annotate(
    resource: Resource<KubeObject>,
    { namespace, name }: Ref,
    annotations: Record<string, string>,
  ): Promise<void> {
    await this.#call({
      method: 'PATCH',
      path: `${pathOf(resource, namespace, name)}?fieldManager=podtls-cli`,
      body: { metadata: { annotations } },
      contentType: 'application/merge-patch+json',
      accept: METADATA_ONLY,
    });
  }

  /** Wraps a read that a report can do without. `right` names the verb and the resource. */
  async optional<T>(right: string, answer: Promise<T>): Promise<Known<T>> {
    try {
      return await answer;
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      this.missingRights.add(right);
      return UNKNOWN;
    }
  }

  async #call<T>(call: Call, read = json as (response: IncomingMessage) => Promise<T>): Promise<T> {
    try {
      return await read(await this.#send(call));
    } catch (error) {
      if (error instanceof ApiError) throw error;
      const { name, code } = error as NodeJS.ErrnoException;
      const cause = name === 'AbortError' ? 'no answer in time' : messageOf(error) || code;
      throw new Failure(
        EXIT.cluster,
        `cannot reach the cluster at ${this.#server} (${cause}): check the context with kubectl cluster-info`,
      );
    }
  }
}

export function ifKnown<T>(value: Known<T>): T | undefined {
  return value === UNKNOWN ? undefined : value;
}
