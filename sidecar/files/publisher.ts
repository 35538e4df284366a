import { messageOf } from '../../shared/values/errors.ts';
import type { Context } from '../context.ts';
import type { Material } from '../renewal/material.ts';
import { currentGeneration, pruneGenerations, removeAll, swapTo, writeGeneration } from './layout.ts';
import { digestsOf, type Published } from './record.ts';
import { showAsRegularFiles } from './regular-files.ts';
import { type File, render } from './render.ts';

/** Long enough for a reader that has resolved `..data`. An app that watches one file sees a change only when this time is over. */
const OLD_GENERATION_MS = 2000;

/** Publishes a credential's files. A kill at any step leaves a complete set, with its record. */
export class Publisher {
  readonly #context: Context;
  readonly #lingering = new Set<string>();
  /** The pod's own files as they were last rendered, under `layout: files`. */
  #rendered: File[] = [];

  constructor(context: Context) {
    this.#context = context;
  }

  /** `intact` is the current generation, if its files are known to be good. */
  publish(material: Material, intact: Published | undefined): Published {
    const { config, password, podIPs, state } = this.#context;
    this.prune();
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
    showAsRegularFiles(config, generation);
    swapTo(config, generation);
    if (previous) void this.#retire(previous);
    return published;
  }

  /** Removes old generations, and undoes a write that was killed. */
  prune(): void {
    const { config, state } = this.#context;
    const current = currentGeneration(config.directory);
    if (current) showAsRegularFiles(config, current);
    pruneGenerations(config.directory, [current, ...this.#lingering]);
    removeAll(state.directory, (name) => name.startsWith('..') && name !== current);
  }

  async #retire(generation: string): Promise<void> {
    const { clock, log, signal } = this.#context;
    this.#lingering.add(generation);
    await clock.sleep(OLD_GENERATION_MS, signal);
    this.#lingering.delete(generation);
    try {
      if (!signal.aborted) this.prune();
    } catch (error) {
      log.warn({ error: messageOf(error) }, 'cannot remove old files');
    }
  }
}
