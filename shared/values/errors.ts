/** A value that a person wrote and that we cannot use. The message says what is allowed. */
export class InvalidValue extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Users' text for a message: quoted, on one line, and short. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 120 ? `${text.slice(0, 120)}…` : text);
}
