import type { Log } from '../shared/process/log.ts';

/** JSON lines in the shape of the issuer's, without pino. `console` ignores a closed pipe, which must not stop renewals. */
export function jsonLog(base: object): Log {
  const at =
    (level: string): Log['info'] =>
    (fields, msg) =>
      console.log(JSON.stringify({ level, time: new Date(), ...base, ...fields, msg }));
  return { info: at('info'), warn: at('warn'), error: at('error') };
}
