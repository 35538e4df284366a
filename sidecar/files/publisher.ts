import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../shared/values/errors.ts';
import type { Context } from '../context.ts';
import type { Material } from '../renewal/material.ts';
import { setFolderMode } from './folders.ts';
import {
  currentGeneration,
  filesDirectory,
  isGeneration,
  prepareVolume,
  pruneGenerations,
  swapTo,
  WRITABLE_FOLDER,
  workDirectory,
  writeGeneration,
} from './layout.ts';
import { digestsOf, isIntact, type Published, readPublished } from './record.ts';
import { showAsRegularFiles } from './regular-files.ts';
import { type File, render } from './render.ts';
import { changedNames, type Snapshot, takeSnapshot } from './snapshot.ts';

/** Long enough for a reader that has resolved `..data`. An app that watches one file sees a change only when this time is over. */
const OLD_GENERATION_MS = 2000;
const SEALED_FOLDER = 0o555;
/**
 * An entrypoint that runs `chown -R` as root takes the folder from the sidecar, which could then never write again. With
 * this mode the owner cannot write, and the sidecar can once it is no longer the owner.
 */
const CHOWN_PROOF_FOLDER = 0o577;

/** Publishes a credential's files. A kill at any step leaves a complete set, with its record. */
export class Publisher {
  readonly #context: Context;
  readonly #isAppStarting: () => boolean;
  readonly #lingering = new Set<string>();
  /** The pod's own files as they were last rendered, under `layout: files`. */
  #rendered: File[] = [];
  #left: { generation: string; snapshot: Snapshot } | undefined;

  constructor(context: Context, isAppStarting: () => boolean) {
    this.#context = context;
    this.#isAppStarting = isAppStarting;
  }

  /** After a restart: undoes a write that was killed, and gives the files that are there. */
  restore(): Published | undefined {
    const { config, state } = this.#context;
    const found = readPublished(config.directory, state);
    this.#changeFolder(() => this.#prune());
    if (found && isIntact(found, config.directory)) {
      showAsRegularFiles(config, join(filesDirectory(config.directory), found.generation), found);
      this.#noteAsLeft(found.generation);
    }
    return found;
  }

  /** `intact` is the current generation, if its files are known to be good. */
  publish(material: Material, intact: Published | undefined): Published {
    const { config, password, podIPs, state } = this.#context;
    this.#changeFolder(() => this.#prune());
    const files = render(material, config, password).map(
      (file) => this.#rendered.find(({ path, source }) => path === file.path && source === file.source) ?? file,
    );
    // A rename of an unchanged trust store would have an app such as ZooKeeper reload twice at once, and the reload
    // that read the old key may end last.
    const keepsUnchanged = config.layout === 'files';
    if (keepsUnchanged) this.#rendered = files.filter(({ path }) => !path.includes('/'));
    const digests = digestsOf(files);
    // Unchanged files of outside machines are hard-linked, to save memory. Behind links the pod's own are
    // rewritten, so watchers fire.
    const generation = writeGeneration(
      config.directory,
      files,
      ({ path }) => (keepsUnchanged || path.includes('/')) && intact?.digests[path] === digests[path],
    );
    const published = { generation, material, podIPs, digests };
    state.write(generation, JSON.stringify(published));

    const previous = currentGeneration(config.directory);
    // Before the swap, which opens the start gate.
    showAsRegularFiles(config, join(workDirectory(config.directory), generation), published);
    this.#changeFolder(() => swapTo(config, generation, this.#folderMode()));
    this.#noteAsLeft(generation);
    if (previous) void this.#retire(previous);
    return published;
  }

  /** The names in the app's folder that are no longer as the sidecar left them. */
  changedByOthers(): string[] {
    if (!this.#left) return [];
    return changedNames(this.#left.snapshot, takeSnapshot(this.#context.config.directory, this.#left.generation));
  }

  #noteAsLeft(generation: string): void {
    const { directory, writableMounts } = this.#context.config;
    this.#left = writableMounts && { generation, snapshot: takeSnapshot(directory, generation) };
  }

  #folderMode(): number {
    const { writableMounts } = this.#context.config;
    if (!writableMounts) return WRITABLE_FOLDER;
    return writableMounts.mayChown && this.#isAppStarting() ? CHOWN_PROOF_FOLDER : SEALED_FOLDER;
  }

  /** The sidecar has no capabilities, so it too must open the folder's mode before it can write there. */
  #changeFolder(change: () => void): void {
    const { directory, writableMounts } = this.#context.config;
    if (!writableMounts) return void change();
    const mode = this.#folderMode();
    mkdirSync(filesDirectory(directory), { recursive: true });
    setFolderMode(filesDirectory(directory), mode | 0o200);
    try {
      change();
    } finally {
      setFolderMode(filesDirectory(directory), mode);
    }
  }

  /** Removes old generations and their records. */
  #prune(): void {
    const { config, state } = this.#context;
    prepareVolume(config.directory);
    const current = currentGeneration(config.directory);
    pruneGenerations(config.directory, [current, ...this.#lingering]);
    for (const name of state.names()) if (isGeneration(name) && name !== current) rmSync(join(state.directory, name));
  }

  async #retire(generation: string): Promise<void> {
    const { clock, log, signal } = this.#context;
    this.#lingering.add(generation);
    await clock.sleep(OLD_GENERATION_MS, signal);
    this.#lingering.delete(generation);
    try {
      if (!signal.aborted) this.#changeFolder(() => this.#prune());
    } catch (error) {
      log.warn({ error: messageOf(error) }, 'cannot remove old files');
    }
  }
}
