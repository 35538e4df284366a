import { writeSync } from 'node:fs';
import type { Log } from '../shared/process/log.ts';

const STDOUT = 1;

/** JSON lines in the shape of the issuer's, without the weight of pino or of `process.stdout`. */
export function jsonLog(base: object): Log {
  const at =
    (level: string): Log['info'] =>
    (fields, msg) => {
      try {
        writeSync(STDOUT, `${JSON.stringify({ level, time: new Date(), ...base, ...fields, msg })}\n`);
      } catch {
        // A log that nobody reads must not stop the renewals.
      }
    };
  return { info: at('info'), warn: at('warn'), error: at('error') };
}
