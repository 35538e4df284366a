import type { Network, Reply, RequestOptions } from './network.ts';

/** A Kubernetes object as plain data. Tests also write fields that no type of ours knows. */
export type Manifest = any;

export type Query = Record<string, string | number | boolean>;

export interface Connection {
  network: Network;
  server: string;
  credentials: Pick<RequestOptions, 'ca' | 'cert' | 'key'>;
  /** The path and scope of a kind. */
  discover(kind: string, apiVersion?: string): Promise<Resource>;
}

export interface Resource {
  apiVersion: string;
  plural: string;
  namespaced: boolean;
}

export class ApiError extends Error {
  readonly status: number;

  constructor(call: string, { status, body, text }: Reply) {
    super(`${call}: ${status} ${body?.message ?? text}`);
    this.status = status;
  }
}

interface View {
  namespace?: string;
  headers?: Record<string, string | string[]>;
}

/** The API server over pooled connections: far cheaper than a kubectl for each call. */
export class Api {
  constructor(
    protected readonly connection: Connection,
    private readonly view: View = {},
  ) {}

  /** The same API, within a namespace. */
  in(namespace: string): Api {
    return new Api(this.connection, { ...this.view, namespace });
  }

  /** The same API as another user, like `kubectl --as`. */
  as(user: string, ...groups: string[]): Api {
    const headers = { 'impersonate-user': user, ...(groups.length > 0 && { 'impersonate-group': groups }) };
    return new Api(this.connection, { ...this.view, headers });
  }

  /** Any path. Throws an ApiError unless the call succeeds. */
  async call(method: string, path: string, body?: unknown, contentType = 'application/json'): Promise<any> {
    const { network, server, credentials } = this.connection;
    const headers = { ...this.view.headers, 'content-type': contentType };
    const reply = await network.request(server + path, { ...credentials, method, headers, body, keepAlive: true });
    if (reply.status >= 300) throw new ApiError(`${method} ${path}`, reply);
    return reply.body;
  }

  /** `name` may end in a subresource, as in `web/status`. */
  async get(kind: string, name: string, query?: Query): Promise<Manifest> {
    return this.call('GET', await this.path({ kind, metadata: { name } }, query));
  }

  /** Outside a namespace, across all of them. */
  async list(kind: string, query?: Query): Promise<Manifest[]> {
    return (await this.call('GET', await this.path({ kind, metadata: {} }, query))).items;
  }

  /** With `{ dryRun: 'All' }`, gives the object as admission leaves it. */
  async create(object: Manifest, query?: Query): Promise<Manifest> {
    const collection = { ...object, metadata: { namespace: object.metadata?.namespace } };
    return this.call('POST', await this.path(collection, query), object);
  }

  /** Server-side apply. */
  async apply(object: Manifest): Promise<Manifest> {
    const path = await this.path(object, { fieldManager: 'e2e', force: true });
    return this.call('PATCH', path, object, 'application/apply-patch+yaml');
  }

  /** An object is a merge patch, and an array a JSON patch. `name` may end in a subresource. */
  async patch(kind: string, name: string, patch: unknown): Promise<Manifest> {
    const contentType = `application/${Array.isArray(patch) ? 'json' : 'merge'}-patch+json`;
    return this.call('PATCH', await this.path({ kind, metadata: { name } }), patch, contentType);
  }

  /** Does not wait, and does not mind if the object is gone already. */
  async delete(kind: string, name: string, query?: Query): Promise<void> {
    const path = await this.path({ kind, metadata: { name } }, { propagationPolicy: 'Background', ...query });
    await this.call('DELETE', path).catch(unlessNotFound);
  }

  async exists(kind: string, name: string): Promise<boolean> {
    return (await this.get(kind, name).catch(unlessNotFound)) !== undefined;
  }

  private async path({ apiVersion, kind, metadata }: Manifest, query: Query = {}): Promise<string> {
    const resource = await this.connection.discover(kind, apiVersion);
    const namespace = resource.namespaced && (metadata.namespace ?? this.view.namespace);
    const parts = [
      groupPath(resource.apiVersion),
      namespace && `namespaces/${namespace}`,
      resource.plural,
      metadata.name,
    ];
    const search = new URLSearchParams(
      Object.entries(query).map(([key, value]): [string, string] => [key, `${value}`]),
    );
    return parts.filter(Boolean).join('/') + (search.size > 0 ? `?${search}` : '');
  }
}

export function groupPath(apiVersion: string): string {
  return apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
}

function unlessNotFound(error: unknown): undefined {
  if (!(error instanceof ApiError && error.status === 404)) throw error;
}
