import type { Operation } from '../inject/patch.ts';
import { MAX_PATCH_KIB, patchTooLarge } from '../inject/size-limits.ts';

const MAX_BYTES = MAX_PATCH_KIB * 1024;

const scratch = Buffer.allocUnsafeSlow(MAX_BYTES);
const texts = new WeakMap<object, string>();

/** Marks a value that many patches add and that never changes, so that it is encoded only once. */
export function preEncoded<T extends object>(value: T): T {
  texts.set(value, JSON.stringify(value));
  return value;
}

/** The patch as JSON. It stops at the limit, since the whole text could be a thousand times the review's size. */
export function encodePatch(patch: Operation[]): string {
  let text = '[';
  let separator = '';
  for (const operation of patch) {
    text += separator + encodeOperation(operation);
    separator = ',';
    if (text.length > MAX_BYTES) throw patchTooLarge();
  }
  text += ']';
  // A character takes three bytes at most.
  if (3 * text.length > MAX_BYTES && Buffer.byteLength(text) > MAX_BYTES) throw patchTooLarge();
  return text;
}

/** For what `encodePatch` gave. */
export function toBase64(json: string): string {
  return scratch.toString('base64', 0, scratch.write(json));
}

function encodeOperation(operation: Operation): string {
  if (operation.op !== 'add') return JSON.stringify(operation);
  const { path, value } = operation;
  const isList = Array.isArray(value);
  if (!texts.has(isList ? value[0] : value)) return JSON.stringify(operation);
  return `{"op":"add","path":${JSON.stringify(path)},"value":${isList ? `[${value.map(textOf)}]` : textOf(value)}}`;
}

function textOf(value: object): string {
  return texts.get(value) ?? JSON.stringify(value);
}
