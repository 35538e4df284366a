/** podtls's Kubernetes client. One implementation calls the API server; the other, in rig/, is in memory. */
import type { V1ObjectMeta, V1TokenReviewStatus } from '@kubernetes/client-node';

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata?: V1ObjectMeta;
}

export interface Resource<T extends KubeObject> {
  apiVersion: string;
  kind: string;
  plural: string;
  /** Never set: it ties the resource to the type of its objects. */
  object?: T;
}

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
  observedGeneration?: number;
}

export interface Ref {
  namespace?: string;
  name: string;
}

export interface Scope {
  namespace?: string;
  name?: string;
  /** A label that must be present, with this value if one is given. */
  label?: { key: string; value?: string };
}

/** Receives the objects of a scope, and then their changes. */
export interface WatchHandler<T> {
  put(object: T): void;
  remove(object: T): void;
  /** A full list has ended. `keys` holds the `keyOf` of each object in it, and any other object is gone. */
  listed(keys: Set<string>): void;
  /** The API server has shown that the handler is up to date. */
  alive(): void;
  failed(error: unknown): void;
  /** Whether the handler has left out objects for which it now has room. */
  needsList?(): boolean;
}

/** Our name in the `managedFields` of what we apply. */
export const FIELD_MANAGER = 'podtls-issuer';

export interface Cluster {
  get<T extends KubeObject>(resource: Resource<T>, ref: Ref): Promise<T | undefined>;
  create<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T>;
  /** Compare-and-swap on the object's `resourceVersion`. */
  replace<T extends KubeObject>(resource: Resource<T>, object: T, subresource?: string): Promise<T>;
  /** Server-side apply, which can create an object under a role that is limited to its name. A `resourceVersion` must match, if the object exists. */
  apply<T extends KubeObject>(resource: Resource<T>, object: T): Promise<void>;
  /** Sets one condition and one annotation of a pod in a single write, if the pod still has this resource version. */
  patchStatus(pod: Ref & { version: string }, annotations: Record<string, string>, condition: Condition): Promise<void>;
  /** An object that is already gone is no error. */
  delete(resource: Resource<KubeObject>, ref: Ref): Promise<void>;
  /** Lists, then watches. It retries after every failure, until `signal` aborts. */
  watch<T extends KubeObject>(resource: Resource<T>, scope: Scope, handler: WatchHandler<T>, signal: AbortSignal): void;
  /** The API server's clock, to the second. Undefined if its answer has no date. */
  time(): Promise<number | undefined>;
  /** Who signs service account tokens, and with which keys. */
  tokenIssuer(): Promise<TokenIssuer>;
  reviewToken(token: string, audience: string): Promise<V1TokenReviewStatus>;
  /** A dry run shows whether a disruption budget would allow it. */
  evict(pod: Ref & { uid: string }, options?: { dryRun: boolean }): Promise<void>;
}

export interface TokenIssuer {
  issuer: string;
  /** JSON Web Keys. */
  keys: object[];
  /** The token with which this process calls the API server, if it uses one. */
  ownToken?: string;
}

export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(`the API server answered ${status}: ${message}`);
    this.status = status;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** Whether the API server or the network has failed, and not our own code. */
export function isOutage(error: unknown): boolean {
  const { name, code = '' } = Object(error) as NodeJS.ErrnoException;
  return error instanceof ApiError || name === 'AbortError' || /^E[A-Z]+$|^EAI_|CERT|^ERR_(TLS|SSL)_/.test(code);
}

/** For `catch`: these statuses are expected, and mean no result. */
export function ignoring(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasStatus(error, ...statuses)) throw error;
  };
}

export function refOf({ metadata }: KubeObject): Ref {
  return { namespace: metadata?.namespace, name: metadata?.name ?? '' };
}

export function keyOf({ namespace, name }: Ref): string {
  return namespace ? `${namespace}/${name}` : name;
}
