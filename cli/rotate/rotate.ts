/** `podtls ca rotate`: sets an annotation, and waits until the issuer has acted on it. It reads no key. */

import { DISTRUST_ANNOTATION, FORCE_ANNOTATION, ROTATE_ANNOTATION } from '../../shared/contract/names.ts';
import type { Clock } from '../../shared/process/clock.ts';
import { quote } from '../../shared/values/errors.ts';
import { splitList, unique } from '../../shared/values/list.ts';
import type { Client } from '../cluster/client.ts';
import { EXIT, Failure } from '../outcome.ts';
import type { Holdup } from './forecast.ts';
import { forecast } from './forecast.ts';
import type { CaView, RotatableCa } from './rotatable-ca.ts';

export interface RotateFlags {
  distrust?: string[];
  force?: boolean;
  dryRun?: boolean;
  /** In seconds. */
  timeout: number;
  podtlsNamespace?: string;
}

export interface Rotation extends CaView {
  ca: string;
  result: 'Started' | 'Forced' | 'Distrusted' | 'AlreadyUnderWay' | 'DryRun';
  /** The pods that a new root is expected to leave behind. Null if the user may not list pods. */
  holdups?: Holdup[] | null;
}

/** Sets annotations, and resolves once the CA is as `isDone` wants it. */
type Request = (annotations: Record<string, string>, isDone: (view: CaView) => boolean) => Promise<CaView>;

const POLL_MS = 250;

export async function rotate(
  client: Client,
  rotatable: RotatableCa,
  flags: RotateFlags,
  clock: Clock,
): Promise<Rotation> {
  const { title: ca, className } = rotatable;
  if (flags.force && (flags.distrust || !className))
    throw new Failure(
      EXIT.usage,
      '--force stops a class from waiting for pods: --distrust and --serving wait for none',
    );
  const before = await rotatable.read();
  const known = before.roots.map(({ id }) => id);
  if (known.length === 0) throw new Failure(EXIT.problem, `${ca} has no root yet: see "podtls status"`);
  const request: Request = (annotations, isDone) =>
    annotateAndWait(client, rotatable, annotations, isDone, flags, clock);

  if (flags.distrust) {
    const dropped = flags.distrust
      .flatMap(splitList)
      .flatMap((text) => (text === 'all' ? known : findRoot(text, known, ca)));
    if (dropped.length === 0) throw new Failure(EXIT.usage, `--distrust needs a root's ID: ${known.join(', ')}`);
    if (flags.dryRun) return { ca, result: 'DryRun', ...before };
    return { ca, result: 'Distrusted', ...(await distrust(client, rotatable, dropped, request)) };
  }

  if (className && !before.stage)
    throw new Failure(EXIT.problem, `${ca} is missing or cannot be read, so it cannot rotate: see "podtls status"`);
  const isPublished = nextRoot(before) !== undefined;
  const holdups = className && !isPublished ? ((await forecast(client, className)) ?? null) : undefined;
  if (flags.dryRun) return { ca, result: 'DryRun', ...before, holdups };
  if (before.earliestSwitchAt && !flags.force) return { ca, result: 'AlreadyUnderWay', ...before };

  const started = before.earliestSwitchAt
    ? before
    : await request(
        { [ROTATE_ANNOTATION]: new Date(clock.now()).toISOString() },
        // A class also shows when its new root may sign. A scheduled rotation gets that time, and no further root.
        (view) => (className ? view.earliestSwitchAt !== undefined : view.roots.some(({ id }) => !known.includes(id))),
      );
  if (!flags.force) return { ca, result: 'Started', ...started, holdups };

  const id = nextRoot(started)?.id ?? '';
  const waitsForNoPod = (view: CaView): boolean =>
    nextRoot(view)?.id !== id || nextRoot(view)?.signsFrom === view.earliestSwitchAt;
  return { ca, result: 'Forced', ...(await request({ [FORCE_ANNOTATION]: id }, waitsForNoPod)), holdups };
}

export function nextRoot({ roots }: CaView): CaView['roots'][0] | undefined {
  return roots.find(({ role }) => role === 'next');
}

async function distrust(
  client: Client,
  { resource, ref }: RotatableCa,
  dropped: string[],
  request: Request,
): Promise<CaView> {
  // Earlier IDs stay, so that a Secret restored from a backup does not bring their roots back.
  const earlier = (await client.metadata(resource, ref))?.metadata?.annotations?.[DISTRUST_ANNOTATION] ?? '';
  return request(
    { [DISTRUST_ANNOTATION]: unique([...splitList(earlier), ...dropped]).join(',') },
    ({ roots }) => roots.length > 0 && !roots.some(({ id }) => dropped.includes(id)),
  );
}

async function annotateAndWait(
  client: Client,
  { title, resource, ref, className, read }: RotatableCa,
  annotations: Record<string, string>,
  isDone: (view: CaView) => boolean,
  { timeout, distrust }: RotateFlags,
  clock: Clock,
): Promise<CaView> {
  await client.annotate(resource, ref, annotations);
  for (const deadline = clock.now() + timeout * 1000; clock.now() < deadline; await clock.sleep(POLL_MS)) {
    const view = await read();
    if (isDone(view)) return view;
  }
  const other = className || distrust ? '' : 'a rotation may be under way already, or else ';
  throw new Failure(
    EXIT.problem,
    `the request is stored, but the issuer has not carried it out for ${title} in ${timeout}s: ${other}check the issuer with "podtls status"`,
  );
}

/** By its ID, or by its SHA-256 fingerprint as OpenSSL prints it, which starts with the ID. */
function findRoot(text: string, ids: string[], ca: string): string {
  const digits = text.replace(/^.*=|:/g, '').toLowerCase();
  const id = ids.find((each) => digits.startsWith(each));
  if (!id) throw new Failure(EXIT.usage, `${ca} has no root ${quote(text)}: its roots are ${ids.join(', ')}`);
  return id;
}
