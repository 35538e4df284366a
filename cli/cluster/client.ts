/** The few calls that the command makes, with the user's own rights. */
import type { IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import { ApiError, hasStatus, ignoring, type KubeObject, type Ref, type Resource, refOf } from '../../kube/cluster.ts';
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
const METADATA_LIST = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
const PAGE = '250';
/** The API server's own limit for one request. */
const PAGE_MS = 60_000;

export interface Connection {
  /** The namespace of the kubeconfig's context, if it has one. */
  namespace?: string;
  server?: string;
  send: Transport;
}

export type Reader = Pick<Client, 'get' | 'list' | 'optional' | 'missingRights'>;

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
    for await (const page of this.pages(resource, namespace, query, (item) => (keep(item) ? [item] : [])))
      found.push(...page);
    return found;
  }

  /** Gives what `pick` makes of each page's objects, and asks for the next page only when the caller does. */
  async *pages<T extends KubeObject, Picked>(
    resource: Resource<T>,
    namespace: string | undefined,
    query: Record<string, string>,
    pick: (object: T) => Picked[],
    accept?: string,
  ): AsyncGenerator<Picked[]> {
    let next = '';
    do {
      const picked: Picked[] = [];
      const readPage = (response: IncomingMessage): Promise<{ metadata: { continue?: string } }> =>
        readItems(response, (item: T | typeof TOO_LARGE) => item !== TOO_LARGE && picked.push(...pick(item)));
      const path = collectionPath(resource, { namespace }, { ...query, limit: PAGE, continue: next });
      const page = await this.#call(
        { method: 'GET', path, accept, streamSignal: AbortSignal.timeout(PAGE_MS) },
        readPage,
      )
        .catch(ignoring(404))
        .catch((error) => {
          if (!query.labelSelector || !hasStatus(error, 400)) throw error;
          throw new Failure(
            EXIT.usage,
            `the selector is wrong (${messageOf(error)}): write it as in -l app=web,tier!=db`,
          );
        });
      yield picked;
      next = page?.metadata.continue ?? '';
    } while (next);
  }

  async names(resource: Resource<KubeObject>, namespace?: string): Promise<string[]> {
    const found: string[] = [];
    for await (const page of this.pages(resource, namespace, {}, (each) => [refOf(each).name], METADATA_LIST))
      found.push(...page);
    return found;
  }

  async annotate(resource: Resource<KubeObject>, ref: Ref, annotations: Record<string, string>): Promise<void> {
    await this.#call({ ...patchOf(resource, ref, { metadata: { annotations } }), accept: METADATA_ONLY });
  }

  /** Like `get`, but the right to patch is enough: the answer to a dry run of an empty patch is the object. */
  async getToPatch<T extends KubeObject>(resource: Resource<T>, ref: Ref): Promise<T | undefined> {
    const right = `get ${resource.plural}`;
    const found = this.missingRights.has(right) ? UNKNOWN : await this.optional(right, this.get(resource, ref));
    return found === UNKNOWN ? this.#call<T>(patchOf(resource, ref, {}, '&dryRun=All')).catch(ignoring(404)) : found;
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

function patchOf(resource: Resource<KubeObject>, { namespace, name }: Ref, body: object, query = ''): Call {
  const path = `${pathOf(resource, namespace, name)}?fieldManager=podtls-cli${query}`;
  return { method: 'PATCH', path, body, contentType: 'application/merge-patch+json' };
}

export function ifKnown<T>(value: Known<T>): T | undefined {
  return value === UNKNOWN ? undefined : value;
}
