import { existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import type { Cluster } from './cluster.ts';
import { ROOT } from './settings.ts';

/** Runs the first shell block under a heading of docs/PAGE.md, in a folder that lasts as long as the cluster's. */
export function followManual(
  cluster: Cluster,
  page: string,
  heading: string,
  env: Record<string, string> = {},
): Promise<string> {
  const [, section = ''] = readFileSync(join(ROOT, 'docs', `${page}.md`), 'utf8').split(`## ${heading}\n`);
  const script = /```sh\n(.*?)```/s.exec(section)?.[1];
  if (!script) throw new Error(`docs/${page}.md has no commands under "${heading}"`);
  const folder = join(cluster.dir, 'admin');
  mkdirSync(folder, { recursive: true });
  if (!existsSync(join(folder, 'charts'))) symlinkSync(join(ROOT, 'charts'), join(folder, 'charts'));
  return cluster.exec(['env', '-C', folder, 'bash', '-euo', 'pipefail', '-c', script], { env });
}
