import { EVENTS, PODS } from '../../kube/resources.ts';
import { WEBHOOK_EXPIRED } from '../../shared/contract/names.ts';
import { type Client, ifKnown } from '../cluster/client.ts';
import { timeOf } from '../cluster/pods.ts';

/** Names each webhook replica that has reported an expired certificate, for as long as its pod is there and unready. */
export async function readExpiredWebhooks(client: Client, namespace: string): Promise<string[]> {
  const listing = client.list(
    EVENTS,
    namespace,
    { fieldSelector: `reason=${WEBHOOK_EXPIRED}` },
    ({ reason }) => reason === WEBHOOK_EXPIRED,
  );
  const events = ifKnown(await client.optional(`list events in ${namespace}`, listing)) ?? [];
  if (events.length === 0) return [];
  events.sort((a, b) => timeOf(a).localeCompare(timeOf(b)));
  const pods = ifKnown(await client.optional(`list pods in ${namespace}`, client.list(PODS, namespace))) ?? [];
  return pods.flatMap(({ metadata, status }) => {
    const isReady = status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True');
    const event = events.findLast(({ involvedObject }) => involvedObject.uid === metadata?.uid);
    return event && !isReady && !metadata?.deletionTimestamp
      ? `${WEBHOOK_EXPIRED} at ${metadata?.name}: ${event.message}`
      : [];
  });
}
