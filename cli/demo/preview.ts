/** `podtls demo -f`: issues for a user's own manifests, and shows what comes out. */
import { X509Certificate } from 'node:crypto';
import { readdirSync } from 'node:fs';
import type { V1Pod } from '@kubernetes/client-node';
import { EVENT_TYPES } from '../../issuer/index.ts';
import { keyOf, refOf } from '../../kube/cluster.ts';
import { CLASSES, type CredentialClass, EVENTS, NAMESPACES } from '../../kube/resources.ts';
import { eventually } from '../../rig/eventually.ts';
import type { LocalPod } from '../../rig/local-pod.ts';
import { LOCAL_SETTINGS } from '../../rig/local-podtls.ts';
import type { Presets } from '../../shared/annotations/presets.ts';
import type { CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { validityOf } from '../../shared/x509/certificate.ts';
import { readPublished, STATUS_FILE, stateOf } from '../../sidecar/files/record.ts';
import { readinessOf } from '../cluster/classes.ts';
import { asksForInjection, namespaceProblem } from '../cluster/pods.ts';
import type { TextFile } from '../manifests/files.ts';
import { type Manifest, readManifests } from '../manifests/objects.ts';
import { missedOptIn } from '../opt-in.ts';
import { EXIT, Failure, type Outcome } from '../outcome.ts';
import { labelled, section, span } from '../text.ts';
import { type CreatePod, namesIn, type Say, STAND_IN_NOTE, withLocalPodtls } from './session.ts';
import { buildWorld, firstPod, type World } from './stand-ins.ts';

interface Finding {
  rows: string[][];
  errors: string[];
}

const MAX_WORKLOADS = 200;
/** A wait may be for a cache that is still filling. */
const GRACE_MS = 1000;
const TIMEOUT_MS = 30_000;
/** Only a real cluster's controllers end these. */
const NEEDS_CONTROLLER = /^WaitingFor(Address|Listener):/;

export async function preview(
  files: TextFile[],
  namespace: string,
  say: Say,
  signal: AbortSignal,
  presets: Presets = {},
): Promise<Outcome> {
  const { manifests, errors } = readManifests(files);
  const world = buildWorld(manifests, namespace);
  errors.push(...world.errors);
  if (errors.length > 0) return { exitCode: EXIT.problem, errors };
  const workloads = manifests.filter(({ template }) => template);
  if (workloads.length > MAX_WORKLOADS)
    throw new Failure(EXIT.usage, `the demo runs at most ${MAX_WORKLOADS} workloads: pass fewer files`);

  say(STAND_IN_NOTE);
  say('Addresses are made up, no app is run, and a namespace that the files do not define counts as labelled.');
  return withLocalPodtls({ cluster: world.cluster, presets }, signal, async (createPod) => {
    const show = (title: string, place: string, found: Finding): void => {
      say(section(title, found.rows).join('\n'));
      errors.push(...found.errors.map((error) => `${place}: ${error}`));
    };
    await eventually(() => {
      if (!world.cluster.list(CLASSES).every(isSettled)) throw new Error('the classes did not settle');
    });
    for (const { place, object } of manifests.filter((each) => each.object.kind === CLASSES.kind)) {
      show(`CredentialClass ${refOf(object).name}`, place, describeClass(world, refOf(object).name));
    }
    for (const [index, manifest] of workloads.entries()) {
      const { object, template, place } = manifest;
      if (!template) continue;
      const { pod, ip } = firstPod(object, template.pod, namespace, index);
      const title = `${object.kind} ${keyOf({ ...refOf(pod), name: object.metadata?.name ?? refOf(pod).name })}`;
      show(title, place, skipped(world, manifest, pod) ?? (await tryPod(world, createPod, pod, ip)));
    }
    if (workloads.length === 0) say('\nThe files describe no pod.');
    return { exitCode: errors.length > 0 ? EXIT.problem : EXIT.ok, errors };
  });
}

function isSettled(object: CredentialClass): boolean {
  return !['Unseen', 'Starting'].includes(readinessOf(object).reason);
}

function describeClass({ cluster, classNotes }: World, name: string): Finding {
  const { ready, message } = readinessOf(cluster.list(CLASSES, { name })[0] ?? {});
  const note = classNotes.get(name);
  return {
    rows: [['Ready', ready ? 'yes' : `no: ${message}`], ...labelled('Note', note ? [note] : [])],
    errors: ready ? [] : [message],
  };
}

function skipped({ cluster }: World, { object }: Manifest, pod: V1Pod): Finding | undefined {
  if (!asksForInjection(pod)) {
    return {
      rows: [['Gets nothing', missedOptIn(pod.metadata, object.metadata) ?? 'it has not opted in']],
      errors: [],
    };
  }
  const [namespace] = cluster.list(NAMESPACES, { name: refOf(pod).namespace });
  const problem = namespaceProblem(pod, namespace, LOCAL_SETTINGS.namespace);
  return problem && { rows: [['Gets nothing', problem.message]], errors: [problem.message] };
}

async function tryPod(
  { cluster, outOfReach }: World,
  createPod: CreatePod,
  manifest: V1Pod,
  ip: string,
): Promise<Finding> {
  let pod: LocalPod;
  try {
    pod = await createPod(manifest);
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    return { rows: [['Refused', error.message]], errors: [error.message] };
  }
  const all = pod.config.credentials;
  // Here a reload or a check would reach the ports and processes of the user's own machine.
  pod.config.credentials = all
    .filter(({ request }) => !outOfReach.has(request.class))
    .map((each) => ({
      ...each,
      reload: undefined,
      verifyPorts: undefined,
      otherPorts: undefined,
      request: { ...each.request, evict: undefined },
    }));
  await pod.reportIPs([ip]);
  pod.startSidecar({ podIPs: [ip] });
  const deadline = performance.now() + TIMEOUT_MS;
  const isOpen = (each: CredentialConfig): boolean => !publishedOf(pod, each) && !statusOf(pod, each);
  while ((await pod.gate([ip], GRACE_MS)) && pod.config.credentials.some(isOpen) && performance.now() < deadline);

  const found = all.map((each) =>
    outOfReach.has(each.request.class) ? notShown(each) : describeCredential(pod, each),
  );
  const problems = cluster
    .list(EVENTS)
    .filter(({ involvedObject, reason = '' }) => involvedObject.uid === pod.pod.metadata?.uid && reason in EVENT_TYPES)
    .map(({ reason, message }) => ['Warning', `${reason}: ${message}`]);
  await pod.remove();
  return {
    rows: [['Pod', refOf(pod.pod).name], ...found.flatMap(({ rows }) => rows), ...problems],
    errors: found.flatMap(({ errors }) => errors),
  };
}

function describeCredential(pod: LocalPod, config: CredentialConfig): Finding {
  const published = publishedOf(pod, config);
  if (!published) {
    const why = statusOf(pod, config) || 'the issuer has not answered';
    if (NEEDS_CONTROLLER.test(why)) return { rows: [heading(config), ['  Would wait', why]], errors: [] };
    return { rows: [heading(config), ['  Refused', why]], errors: [why] };
  }
  const { pairs } = published.material;
  const leaves = pairs.slice(0, 10).map(({ chain }) => new X509Certificate(chain));
  const files = readdirSync(pod.directory(config.request.credential)).filter((name) => !name.startsWith('.'));
  const rows = leaves.flatMap((leaf, index) => [
    ['  Subject', leaf.subject],
    ...labelled('  Names', namesIn(leaf)),
    [
      '  Valid for',
      `about ${span(Math.ceil((validityOf(leaf).notAfter - (pairs[index]?.receivedAt ?? 0)) / 10_000) * 10_000)}, with an ${config.keyType} key`,
    ],
  ]);
  const more = labelled('  And', pairs.length > leaves.length ? [`${pairs.length - leaves.length} more hosts`] : []);
  return { rows: [heading(config), ...rows, ...more, ['  Files', files.slice(0, 12).join(', ')]], errors: [] };
}

function notShown(config: CredentialConfig): Finding {
  return { rows: [heading(config), ['  Not shown', "the class's source needs a real cluster"]], errors: [] };
}

function heading({ request }: CredentialConfig): string[] {
  return ['Credential', `${request.credential}, of class ${request.class}`];
}

function publishedOf(pod: LocalPod, config: CredentialConfig): ReturnType<typeof readPublished> {
  return readPublished(config.directory, stateOf(pod.config, config));
}

function statusOf(pod: LocalPod, config: CredentialConfig): string {
  return stateOf(pod.config, config).read(STATUS_FILE);
}
