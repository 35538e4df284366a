export interface Holding {
  /** Called when this holding's place is given to another owner. */
  drop(): void;
}

/**
 * A number of places, such as polls or connections. One owner may hold them all while nobody else wants one.
 * When they are all taken, a newcomer gets the oldest place of the owner that holds most.
 */
export class Shares<T extends Holding> {
  readonly #capacity: number;
  readonly #owners = new Map<string, Set<T>>();
  #size = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get size(): number {
    return this.#size;
  }

  values(): T[] {
    return [...this.#owners.values()].flatMap((held) => [...held]);
  }

  /** False if every place is taken, and no other owner holds at least `lead` more than this one. */
  add(owner: string, holding: T, lead = 2): boolean {
    if (this.#size >= this.#capacity && !this.#makeRoom((this.#owners.get(owner)?.size ?? 0) + lead)) return false;
    this.#owners.set(owner, (this.#owners.get(owner) ?? new Set<T>()).add(holding));
    this.#size++;
    return true;
  }

  delete(owner: string, holding: T): void {
    const held = this.#owners.get(owner);
    if (!held?.delete(holding)) return;
    this.#size--;
    if (held.size === 0) this.#owners.delete(owner);
  }

  #makeRoom(least: number): boolean {
    let [largest, held] = ['', new Set<T>()];
    for (const entry of this.#owners) if (entry[1].size > held.size) [largest, held] = entry;
    const [oldest] = held;
    if (!oldest || held.size < least) return false;
    this.delete(largest, oldest);
    oldest.drop();
    return true;
  }
}
