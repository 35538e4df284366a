/** Together they bound what tenants can make one memo keep to about 2 MiB. */
const MAX_ENTRIES = 128;
const MAX_KEY_LENGTH = 1536;

/** Remembers the latest results of a pure function. Many reviews share each one, so it must not be changed. */
export class Memo<T> {
  /** Oldest first. */
  readonly #results = new Map<string, T>();

  /** `key` must stand for everything that `make` reads. */
  get(key: string, make: () => T): T {
    if (key.length > MAX_KEY_LENGTH) return make();
    const known = this.#results.get(key);
    if (known !== undefined) return known;
    const made = make();
    const [oldest = ''] = this.#results.keys();
    if (this.#results.size >= MAX_ENTRIES) this.#results.delete(oldest);
    this.#results.set(key, made);
    return made;
  }
}
