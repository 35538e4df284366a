/** Keeps a `RenewalRefused` Event on each running pod whose credential cannot be renewed. */

import type { Refusal, RefusalCode } from '../../shared/contract/refusal.ts';
import type { Clock } from '../../shared/process/clock.ts';
import { OngoingEvents } from './ongoing.ts';
import type { EventRecorder } from './recorder.ts';
import type { InvolvedObject } from './writer.ts';

type Step = 'offer' | 'credential';

export class RefusedRenewals {
  readonly #ongoing: OngoingEvents<{ step: Step; code: RefusalCode }>;

  constructor(clock: Clock, events: EventRecorder) {
    this.#ongoing = new OngoingEvents(clock, events);
  }

  codes(): RefusalCode[] {
    return this.#ongoing.details().map(({ code }) => code);
  }

  refused({ namespace, name, uid }: InvolvedObject, credential: string, step: Step, { code, message }: Refusal): void {
    const content = {
      reason: 'RenewalRefused',
      message: `credential "${credential}" is not being renewed (${code}): ${message}`,
    } as const;
    this.#ongoing.report({ namespace, name, uid }, slotOf(credential), content, { step, code });
  }

  /** A successful offer does not clear a refusal of the second step, such as one by an external signer. */
  granted(pod: InvolvedObject, credential: string, step: Step): void {
    this.#ongoing.end(pod, slotOf(credential), (refused) => step === 'credential' || refused.step === step);
  }

  dropSilent(): void {
    this.#ongoing.dropSilent();
  }
}

function slotOf(credential: string): string {
  return `renewal ${credential}`;
}
