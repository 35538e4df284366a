/** The candidate that takes the fewest edits to reach from `word`. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  const typed = word.toLowerCase().slice(0, 100);
  return candidates
    .map((candidate) => ({ candidate, distance: editDistance(typed, candidate) }))
    .sort((a, b) => a.distance - b.distance)[0]?.candidate;
}

function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, index) => index);
  for (const [i, fromLetter] of [...from].entries()) {
    const next = [i + 1];
    for (const [j, toLetter] of [...to].entries()) {
      const [substitute = 0, remove = 0] = row.slice(j);
      next.push(Math.min(substitute + (fromLetter === toLetter ? 0 : 1), remove + 1, (next[j] ?? 0) + 1));
    }
    row = next;
  }
  return row.at(-1) ?? 0;
}
