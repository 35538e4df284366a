import { InvalidValue } from './errors.ts';

const UNIT_SECONDS: Record<string, number> = { d: 86_400, h: 3600, m: 60, s: 1, ms: 0.001 };
const PART = /(\d+(?:\.\d*)?|\.\d+)\s*(ms|[dhms])\s*/gy;
const MAX_SECONDS = 100 * 365 * 86_400;

/** Reads a Go-style duration, plus `d` for days, as whole seconds. */
export function parseDuration(text: string): number {
  const trimmed = text.trim().toLowerCase();
  const parts = [...trimmed.matchAll(PART)];
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== trimmed) {
    throw new InvalidValue('expected a duration with a unit (s, m, h or d), such as 90s, 1h30m or 7d');
  }
  const seconds = parts.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_SECONDS[unit] ?? 0), 0);
  if (seconds > MAX_SECONDS) throw new InvalidValue('expected a duration of at most 100 years (36500d)');
  return Math.round(seconds);
}

export function formatDuration(seconds: number): string {
  let rest = Math.round(seconds);
  let text = '';
  for (const [unit, size] of Object.entries(UNIT_SECONDS)) {
    if (rest < size) continue;
    text += `${Math.floor(rest / size)}${unit}`;
    rest %= size;
  }
  return text || '0s';
}
