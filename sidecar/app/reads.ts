/** Notices which of its files the pod has read. */
import { join } from 'node:path';
import { type CredentialConfig, type FileName, fileNameOf } from '../../shared/contract/sidecar-config.ts';
import { SYSTEM_BUNDLE, SYSTEM_TRUSTSTORE } from '../../shared/contract/system-trust.ts';
import { wasRead } from '../files/access-times.ts';
import { filesDirectory } from '../files/layout.ts';
import type { Published } from '../files/record.ts';

const KEY_FILES: FileName[] = ['tls.key', 'tls-combined.pem', 'keystore.p12'];
const TRUST_FILES: FileName[] = ['ca.crt', 'truststore.p12'];
/** A replaced generation stays readable for a moment, and a read of it may be the first that the app ever makes. */
const MAX_GENERATIONS = 3;

/** What a generation's files stand for. */
export interface Contents {
  /** The number of its certificate. */
  certificate: number;
  /** When the files had last gained a root. */
  rootsAddedAt: number;
}

/** `trustFile` has the name that it would have without `file-names`. Without it, the key was read, in any of its files. */
export interface Read extends Contents {
  trustFile?: string;
}

export class Reads {
  readonly #config: CredentialConfig;
  #generations: { generation: string; contents: Contents; unread: Map<string, Read> }[] = [];

  constructor(config: CredentialConfig) {
    this.#config = config;
  }

  watch({ generation, digests }: Published, contents: Contents): void {
    const named = (file: FileName): string => fileNameOf(this.#config, file);
    const files: [string, Read][] = [
      ...KEY_FILES.map((file): [string, Read] => [named(file), contents]),
      ...TRUST_FILES.map((file): [string, Read] => [named(file), { ...contents, trustFile: file }]),
      ...[SYSTEM_BUNDLE, SYSTEM_TRUSTSTORE].map((file): [string, Read] => [file, { ...contents, trustFile: file }]),
    ];
    const unread = new Map(files.filter(([name]) => Object.hasOwn(digests, name)));
    this.#generations = [...this.#generations, { generation, contents, unread }].slice(-MAX_GENERATIONS);
  }

  contentsOf(generation: string): Contents | undefined {
    return this.#generations.find((each) => each.generation === generation)?.contents;
  }

  /** The reads since the last call, those of older files first. */
  take(): Read[] {
    const reads: Read[] = [];
    const { directory, writableMounts } = this.#config;
    for (const { generation, unread } of this.#generations) {
      const folders = [join(filesDirectory(directory), generation)];
      // The volume's root then has copies of the current files, and a mount that the user wrote shows those.
      if (writableMounts?.mayChown && generation === this.#generations.at(-1)?.generation) folders.push(directory);
      for (const [name, read] of unread) {
        if (!folders.some((folder) => wasRead(join(folder, name)))) continue;
        unread.delete(name);
        reads.push(read);
      }
    }
    return reads;
  }
}
