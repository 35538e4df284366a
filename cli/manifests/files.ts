/** What `-f` names: files, folders of manifests, or `-` for standard input. */
import { createReadStream, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { messageOf } from '../../shared/values/errors.ts';
import { EXIT, Failure } from '../outcome.ts';

export interface FileFlags {
  filename: string[];
  recursive?: boolean;
}

export interface TextFile {
  name: string;
  text: string;
}

const MAX_MIB = 16;

export async function readFiles(
  { filename, recursive = false }: FileFlags,
  stdin: () => Readable,
  usage = '-f takes a file, a folder, or - for standard input',
): Promise<TextFile[]> {
  if (filename.filter((name) => name === '-').length > 1) throw new Failure(EXIT.usage, 'give "-f -" only once');
  const files: TextFile[] = [];
  for (const given of filename) {
    try {
      if (given === '-') files.push(await readText('stdin', stdin()));
      else for (const name of filesIn(given, recursive)) files.push(await readText(name, createReadStream(name)));
    } catch (error) {
      if (error instanceof Failure) throw error;
      const cause = messageOf(error).replace(/^E[A-Z]+: ([^,]*).*/s, '$1');
      throw new Failure(EXIT.usage, `cannot read ${given}: ${cause}. ${usage}`);
    }
  }
  return files;
}

function filesIn(path: string, recursive: boolean): string[] {
  if (!statSync(path).isDirectory()) return [path];
  const names = readdirSync(path, { recursive, encoding: 'utf8' }).filter((name) => /\.(ya?ml|json)$/.test(name));
  if (names.length === 0) {
    throw new Failure(
      EXIT.usage,
      `${path} holds no .yaml, .yml or .json file${recursive ? '' : ': -R reads subfolders'}`,
    );
  }
  return names.sort().map((name) => join(path, name));
}

async function readText(name: string, stream: Readable): Promise<TextFile> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > MAX_MIB * 2 ** 20) throw new Failure(EXIT.usage, `${name} is larger than ${MAX_MIB} MiB: split it`);
    chunks.push(chunk);
  }
  try {
    return { name, text: new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks)) };
  } catch {
    throw new Failure(EXIT.usage, `${name} is not UTF-8 text: save it as UTF-8`);
  }
}
