/** The part of pino's interface that we use, so that the sidecar can log without it. Never pass a key or a token. */
export interface Log {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

/** Fastify's logger options: JSON lines with a named level and an ISO time. */
export function loggerOptions(level: string): object {
  return {
    level,
    base: null,
    formatters: { level: (label: string) => ({ level: label }) },
    timestamp: () => `,"time":"${new Date().toISOString()}"`,
  };
}
