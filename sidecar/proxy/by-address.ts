/** Connections by the address that they come from. Each address has its oldest first. */
export class ByAddress<T> {
  readonly #groups = new Map<string, Set<T>>();
  size = 0;

  add(address: string, item: T): void {
    this.#groups.set(address, (this.#groups.get(address) ?? new Set<T>()).add(item));
    this.size++;
  }

  delete(address: string, item: T): void {
    const group = this.#groups.get(address);
    if (!group?.delete(item)) return;
    this.size--;
    if (group.size === 0) this.#groups.delete(address);
  }

  countOf(address: string): number {
    return this.#groups.get(address)?.size ?? 0;
  }

  /** The oldest connection of the address that has most. */
  oldestOfBusiest(): { address: string; item: T } | undefined {
    let busiest: [string, Set<T>] | undefined;
    for (const group of this.#groups) if (group[1].size > (busiest?.[1].size ?? 0)) busiest = group;
    const [item] = busiest?.[1] ?? [];
    return busiest && item && { address: busiest[0], item };
  }

  all(): T[] {
    return [...this.#groups.values()].flatMap((group) => [...group]);
  }
}
