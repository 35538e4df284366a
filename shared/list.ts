/** Splits a list as people type one: at commas or line breaks, with any spacing and a trailing comma. */
export function splitList(text: string): string[] {
  return text
    .split(/[,\r\n]/)
    .map((item) => item.trim())
    .filter((item) => item !== '');
}

export function unique<T>(items: readonly T[]): T[] {
  return [...new Set(items)];
}

export function sameMembers<T>(a: readonly T[], b: readonly T[]): boolean {
  return a.every((item) => b.includes(item)) && b.every((item) => a.includes(item));
}
