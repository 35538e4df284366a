import { eventually, type Namespace } from '../../support/index.ts';

/** Waits for an Event on a pod, and gives its message. */
export function eventOf(ns: Namespace, pod: string, reason: string): Promise<string> {
  return eventually(async () => {
    const event = (await ns.events(pod)).find((each) => each.reason === reason);
    if (!event) throw new Error(`pod ${pod} has no Event ${reason}`);
    return event.message;
  });
}
