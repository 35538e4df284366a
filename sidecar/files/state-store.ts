import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Small texts in the state volume, which outlives the sidecar's process and which no other container sees. */
export class StateStore {
  readonly directory: string;

  constructor(...path: string[]) {
    this.directory = join(...path);
  }

  /** Empty for a file that was never written. */
  read(name: string): string {
    try {
      return readFileSync(join(this.directory, name), 'utf8');
    } catch {
      return '';
    }
  }

  names(): string[] {
    return existsSync(this.directory) ? readdirSync(this.directory) : [];
  }

  readJson<T>(name: string): T | undefined {
    const text = this.read(name);
    return text ? JSON.parse(text) : undefined;
  }

  writeJson(name: string, value: unknown): void {
    this.write(name, JSON.stringify(value));
  }

  /** A kill leaves the old text or the new. */
  write(name: string, text: string): void {
    if (this.read(name) === text) return;
    const draft = join(this.directory, 'draft');
    mkdirSync(this.directory, { recursive: true, mode: 0o700 });
    writeFileSync(draft, text, { mode: 0o600 });
    renameSync(draft, join(this.directory, name));
  }
}
