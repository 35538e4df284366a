/**
 * Copies a large review piece by piece, and empties the maps that admission does not need and that can be huge:
 * labels, and the API server's record of who set each field. It counts what is left, before a parser sees it.
 */
const [QUOTE, BACKSLASH, COMMA, OPEN, CLOSE, BRACKET] = Buffer.from('"\\,{}[');
const EMPTIED_KEYS = ['"labels":', '"fieldsV1":'].map((key) => Buffer.from(key));

export class Excerpt {
  /** The fields and list items so far. An empty object or list counts once more. */
  values = 0;
  isFull = false;
  readonly #buffer: Buffer;
  #size = 0;
  #inString = false;
  #escaped = false;
  /** How many objects deep it is in one that it empties. */
  #skipping = 0;

  constructor(buffer: Buffer) {
    this.#buffer = buffer;
  }

  get bytes(): Buffer {
    return this.#buffer.subarray(0, this.#size);
  }

  add(chunk: Buffer): void {
    for (let index = 0; index < chunk.length && !this.isFull; index++) {
      const byte = chunk[index] as number;
      if (!this.#keeps(byte)) continue;
      if (this.#size === this.#buffer.length) this.isFull = true;
      else this.#buffer[this.#size++] = byte;
    }
  }

  #keeps(byte: number): boolean {
    if (this.#escaped) this.#escaped = false;
    else if (byte === BACKSLASH) this.#escaped = true;
    else if (byte === QUOTE) this.#inString = !this.#inString;
    else if (this.#inString) return this.#skipping === 0;
    else if (this.#skipping > 0) {
      if (byte === OPEN) this.#skipping++;
      if (byte === CLOSE) this.#skipping--;
    } else if (byte === COMMA || byte === OPEN || byte === BRACKET) {
      this.values++;
      if (byte === OPEN && EMPTIED_KEYS.some((key) => this.#endsWith(key))) this.#skipping = 1;
      return true;
    }
    return this.#skipping === 0;
  }

  #endsWith(text: Buffer): boolean {
    const start = this.#size - text.length;
    return text.every((byte, index) => this.#buffer[start + index] === byte);
  }
}
