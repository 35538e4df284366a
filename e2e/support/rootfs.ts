import * as fs from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { attempt, run } from './run.ts';

/** A folder that becomes an image's file system, filled from this machine's or from the one in the folder `source`. */
export class RootFs {
  private readonly mirrored = new Set<string>();
  private readonly binaries: string[] = [];

  constructor(
    readonly dir: string,
    private readonly source = '/',
  ) {
    // As in Debian, so that a program is found under either name.
    for (const name of ['bin', 'sbin', 'lib', 'lib64']) {
      fs.mkdirSync(join(dir, 'usr', name), { recursive: true });
      fs.symlinkSync(`usr/${name}`, join(dir, name));
    }
  }

  /** Copies a file or a folder to the same path, with whatever its links lead to, if anything. */
  mirror(path: string): void {
    const real = this.mirrorLinks(path);
    if (this.mirrored.has(real)) return;
    this.mirrored.add(real);
    const stats = this.stat(real);
    if (stats?.isDirectory()) {
      fs.mkdirSync(join(this.dir, real), { recursive: true });
      for (const name of fs.readdirSync(join(this.source, real))) this.mirror(join(real, name));
    } else if (stats?.isFile()) {
      this.copy(join(this.source, real), real);
      if (stats.mode & 0o111 || /\.so\b/.test(basename(real))) this.binaries.push(real);
    }
  }

  /** Adds the libraries of all that was mirrored so far. */
  async mirrorLibraries(): Promise<void> {
    for (const library of await this.librariesOf(this.binaries)) this.mirror(library);
  }

  /** Node at /nodejs/bin/node. A build that brings its own libraries finds them in ../lib. */
  async addNode(binary: string): Promise<void> {
    this.copy(binary, '/nodejs/bin/node');
    for (const library of await this.librariesOf([binary])) {
      if (library.startsWith(`${dirname(binary)}/../`)) this.copy(library, `/nodejs/lib/${basename(library)}`);
      else this.mirror(library);
    }
  }

  /** This machine's static Busybox, under every name that no real program has taken. */
  async addBusybox(binary: string): Promise<void> {
    this.copy(binary, '/usr/bin/busybox');
    for (const applet of (await run([binary, '--list'])).trim().split('\n')) this.link(`/usr/bin/${applet}`, 'busybox');
  }

  write(path: string, text: string): void {
    fs.writeFileSync(this.place(path), text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
  }

  writableFolder(path: string): void {
    fs.mkdirSync(join(this.dir, path), { recursive: true });
    fs.chmodSync(join(this.dir, path), 0o1777);
  }

  /** Does nothing if the path is taken. */
  link(path: string, target: string): void {
    const place = this.place(path);
    if (!fs.lstatSync(place, { throwIfNoEntry: false })) fs.symlinkSync(target, place);
  }

  private copy(from: string, to: string): void {
    fs.copyFileSync(from, this.place(to));
  }

  /** Recreates each link on the way to `path`, and gives the real path. Programs such as java find their home by it. */
  private mirrorLinks(path: string): string {
    if (path === '/') return path;
    const here = join(this.mirrorLinks(dirname(path)), basename(path));
    if (!this.stat(here)?.isSymbolicLink()) return here;
    const target = resolve(dirname(here), fs.readlinkSync(join(this.source, here)));
    // A relative link cannot lead a later write out of the folder.
    this.link(here, relative(dirname(here), target));
    return this.mirrorLinks(target);
  }

  private place(path: string): string {
    fs.mkdirSync(dirname(join(this.dir, path)), { recursive: true });
    return join(this.dir, path);
  }

  private stat(path: string): fs.Stats | undefined {
    return fs.lstatSync(join(this.source, path), { throwIfNoEntry: false });
  }

  private async librariesOf(binaries: string[]): Promise<string[]> {
    // ldd fails for a script or a static program, which need nothing.
    const { stdout } = await attempt(['chroot', this.source, 'ldd', ...binaries]);
    return [...new Set(stdout.match(/\/\S+(?= \(0x)/g))];
  }
}
