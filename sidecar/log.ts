import type { Log } from '../shared/log.ts';

/** JSON lines in the shape of the issuer's, without pino's weight. */
export function jsonLog(base: object): Log {
  const at =
    (level: string): Log['info'] =>
    (fields, msg) =>
      process.stdout.write(`${JSON.stringify({ level, time: new Date(), ...base, ...fields, msg })}\n`);
  return { info: at('info'), warn: at('warn'), error: at('error') };
}
