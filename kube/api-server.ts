import { json } from 'node:stream/consumers';
import type { V1TokenReview } from '@kubernetes/client-node';
import type { Clock } from '../shared/process/clock.ts';
import {
  type Cluster,
  FIELD_MANAGER,
  ignoring,
  type KubeObject,
  type Resource,
  refOf,
  type TokenIssuer,
} from './cluster.ts';
import { listAndWatch } from './list-watch.ts';
import { pathOf } from './paths.ts';
import { NAMESPACES, PODS } from './resources.ts';
import type { Call, Transport } from './transport.ts';

export function apiServerCluster(send: Transport, clock: Clock, ownToken?: () => Promise<string | undefined>): Cluster {
  const call = async <T>(request: Call): Promise<T> => (await json(await send(request))) as T;
  const typed = ({ apiVersion, kind }: Resource<KubeObject>, object: KubeObject): KubeObject => ({
    ...object,
    apiVersion,
    kind,
  });
  const pathTo = (resource: Resource<KubeObject>, object: KubeObject, subresource?: string): string => {
    const { namespace, name } = refOf(object);
    return pathOf(resource, namespace, name, subresource);
  };

  return {
    get: <T extends KubeObject>(resource: Resource<T>, ref: { namespace?: string; name: string }) =>
      call<T>({ method: 'GET', path: pathOf(resource, ref.namespace, ref.name) }).catch(ignoring(404)),

    create: (resource, object) =>
      call({ method: 'POST', path: pathOf(resource, object.metadata?.namespace), body: typed(resource, object) }),

    replace: (resource, object, subresource) =>
      call({ method: 'PUT', path: pathTo(resource, object, subresource), body: typed(resource, object) }),

    async apply(resource, object) {
      const path = `${pathTo(resource, object)}?fieldManager=${FIELD_MANAGER}&force=true`;
      await call({ method: 'PATCH', path, body: typed(resource, object), contentType: 'application/apply-patch+yaml' });
    },

    async patchStatus({ namespace, name, version }, annotations, condition) {
      await call({
        method: 'PATCH',
        path: `${pathOf(PODS, namespace, name, 'status')}?fieldManager=${FIELD_MANAGER}`,
        body: { metadata: { resourceVersion: version, annotations }, status: { conditions: [condition] } },
        contentType: 'application/strategic-merge-patch+json',
      });
    },

    async delete(resource, { namespace, name }) {
      await call({ method: 'DELETE', path: pathOf(resource, namespace, name) }).catch(ignoring(404));
    },

    watch: (resource, scope, handler, signal) => void listAndWatch({ send, resource, scope, handler, clock, signal }),

    async time() {
      // This namespace cannot be deleted, and version 0 is answered from the API server's cache.
      const response = await send({
        method: 'GET',
        path: `${pathOf(NAMESPACES, undefined, 'default')}?resourceVersion=0`,
      });
      await json(response);
      return Date.parse(response.headers.date ?? '') || undefined;
    },

    async tokenIssuer() {
      // The discovery document's `jwks_uri` is not used, because it on many clusters is a public address.
      const [{ issuer }, { keys }] = await Promise.all([
        call<TokenIssuer>({ method: 'GET', path: '/.well-known/openid-configuration' }),
        call<TokenIssuer>({ method: 'GET', path: '/openid/v1/jwks', accept: 'application/jwk-set+json' }),
      ]);
      return { issuer, keys, ownToken: await ownToken?.() };
    },

    async reviewToken(token, audience) {
      const body = {
        apiVersion: 'authentication.k8s.io/v1',
        kind: 'TokenReview',
        spec: { token, audiences: [audience] },
      };
      const review = await call<V1TokenReview>({
        method: 'POST',
        path: '/apis/authentication.k8s.io/v1/tokenreviews',
        body,
      });
      return review.status ?? {};
    },

    async evict({ namespace, name, uid }, options) {
      const body = {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { namespace, name },
        deleteOptions: { preconditions: { uid }, dryRun: options?.dryRun ? ['All'] : undefined },
      };
      await call({ method: 'POST', path: pathOf(PODS, namespace, name, 'eviction'), body });
    },
  };
}
