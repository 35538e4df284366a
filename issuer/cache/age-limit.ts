import { type AnyInformer, MAX_CACHE_AGE_SECONDS } from '../../kube/informer.ts';
import { Refusal } from '../../shared/contract/refusal.ts';

/** Throws a Refusal if the cache has had a full list, and has since gone past the age limit. */
export function checkAge({ synced, isStale, plural }: AnyInformer): void {
  if (!synced || !isStale) return;
  throw new Refusal(
    'Unavailable',
    `this issuer's view of ${plural} is over ${MAX_CACHE_AGE_SECONDS}s old: check its access to the API server`,
  );
}
