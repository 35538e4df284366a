import { isOutage } from '../../kube/cluster.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { messageOf } from '../../shared/values/errors.ts';
import type { ApiContext } from './context.ts';
import { MAX_BODY_BYTES } from './schemas.ts';

/** Turns an error into the Refusal that the caller receives. */
export function toRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  const { statusCode = 500 } = Object(error) as { statusCode?: number };
  if (statusCode === 413)
    return new Refusal('RequestTooLarge', `the body is over the limit of ${MAX_BODY_BYTES} bytes`);
  if (statusCode < 500) return notJson();
  return isOutage(error)
    ? new Refusal('Unavailable', 'the issuer could not finish the call: see its log', { cause: error })
    : new Refusal('InternalError', 'the issuer has met a bug: its log has the stack', { cause: error });
}

/** Counts every failed call. A failure that an admin must see also becomes a problem of the replica. */
export function recordRefusal({ log, replicaProblems, metrics }: ApiContext, { code, message, cause }: Refusal): void {
  metrics.callError(code);
  if (code === 'Overloaded') replicaProblems.set(code, '', `pods are refused: ${message}`);
  if (code === 'InternalError') {
    log.error({ code, error: messageOf(cause), stack: (cause as Error | undefined)?.stack }, message);
    replicaProblems.set(code, '', 'a call has met a bug: the log has the stack');
  } else if (cause) log.warn({ code, error: messageOf(cause) }, message);
}

export function notJson(): Refusal {
  return new Refusal('MalformedRequest', 'the body must be a JSON object, sent as application/json');
}
