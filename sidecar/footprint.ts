/** Keeps the sidecar's memory flat for as long as its pod lives. */

import type { SidecarConfig } from '../shared/contract/sidecar-config.ts';
import { collectGarbage, collectYoungGarbage, releaseMemory, setV8Flag } from '../shared/garbage.ts';
import type { Clock } from '../shared/process/clock.ts';
import { isBusy } from '../shared/sidecar-load.ts';

/** They are set late, because a V8 flag on the command line makes Node discard the compiled code of its own modules. */
const IDLE_FLAGS = [
  '--optimize-for-size',
  '--semi-space-growth-factor=1',
  // A collection drops the code that the start and the last renewal needed, and closes the gaps.
  '--bytecode-old-age=1',
  '--flush-baseline-code',
  '--compact-on-every-full-gc',
  // V8 would compile whatever has run a few thousand times, which takes up to 6 MiB that never come back.
  '--no-sparkplug',
  '--no-maglev',
  '--no-turbofan',
  '--no-opt',
];

/** About how much garbage each kind of work leaves, with a poll as the unit. */
const GARBAGE = { poll: 1, failure: 3, files: 10 };
const COLLECT_AT = 10;
/** Leaves the CPU to the app while it starts or reloads. */
const DELAY_MS = 2000;

export type Work = keyof typeof GARBAGE;

/** Gives the function to call after each piece of work. V8 does not count OpenSSL's memory, and would collect too late. */
export function watchFootprint(config: SidecarConfig, clock: Clock): (work: Work) => void {
  const flags = isBusy(config) ? [] : [...IDLE_FLAGS];
  const collect = isBusy(config) ? collectGarbage : releaseMemory;
  let garbage = 0;
  let isIdle = false;
  return (work) => {
    if (isIdle && work === 'poll') collectYoungGarbage();
    const wasDue = garbage >= COLLECT_AT;
    garbage += GARBAGE[work];
    if (wasDue || garbage < COLLECT_AT) return;
    void clock.sleep(DELAY_MS).then(() => {
      for (const flag of flags.splice(0)) setV8Flag(flag);
      garbage = 0;
      isIdle = !isBusy(config);
      return collect();
    });
  };
}
