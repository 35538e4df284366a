/** Counts the memory that each namespace's objects take in one cache. */
export class NamespaceQuota {
  readonly #maxBytes: number;
  readonly #used = new Map<string, number>();
  /** Namespaces with an object that was left out. */
  readonly exceeded = new Set<string>();

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** Replaces one item's count by another's. False if `item` does not fit, and then neither is counted. */
  exchange(namespace: string, before: unknown, item: unknown): boolean {
    const others = (this.#used.get(namespace) ?? 0) - bytesOf(before);
    const total = others + bytesOf(item);
    const fits = total <= this.#maxBytes;
    if (!fits) this.exceeded.add(namespace);
    if (fits ? total : others) this.#used.set(namespace, fits ? total : others);
    else this.#used.delete(namespace);
    return fits;
  }

  /** The namespaces in `exceeded` that have since shrunk, so that their missing objects may now fit. */
  withRoom(): string[] {
    return [...this.exceeded].filter((namespace) => (this.#used.get(namespace) ?? 0) < this.#maxBytes / 2);
  }
}

/** About what an entry of a Map, its key and an object take besides their text. */
const ENTRY_BYTES = 300;

function bytesOf(item: unknown): number {
  return item === undefined ? 0 : ENTRY_BYTES + JSON.stringify(item).length;
}
