/** The parts of a patch that many pods have in common. Making and encoding them would be most of a review's work. */
import type { V1Container, V1PodSpec, V1Volume } from '@kubernetes/client-node';
import { isOurAnnotation, type PodRequest, parseAnnotations } from '../../shared/annotations/parse.ts';
import { stampOf, stampVariable } from '../reinjection/stamp.ts';
import { preEncoded } from '../server/encode.ts';
import type { Choices } from './choices.ts';
import { Memo } from './memo.ts';
import { buildSidecar, SIDECAR_SETTINGS, type SidecarSettings } from './sidecar.ts';
import { buildVolumes, tokenSeconds } from './volumes.ts';

/** What follows from one set of podtls annotations. Other pods get the same objects, so they must not be changed. */
export interface Parts {
  request: PodRequest;
  /** With its stamp. */
  sidecar(choices: Choices, settings: SidecarSettings): V1Container;
  volumes(spec: V1PodSpec): V1Volume[];
}

const parts = new Memo<Parts | undefined>();
const volumes = new Memo<V1Volume[]>();
let sidecars: { settings: SidecarSettings; memo: Memo<V1Container> } | undefined;

/** Undefined for a pod that has not opted in. Throws InvalidValue, naming the annotation. */
export function partsFor(annotations: Record<string, string> = {}): Parts | undefined {
  const key = keyOf(annotations);
  return parts.get(key, () => {
    const request = parseAnnotations(annotations);
    return request && partsOf(request, key);
  });
}

function keyOf(annotations: Record<string, string>): string {
  let key = '';
  for (const name in annotations) {
    const text = annotations[name];
    if (isOurAnnotation(name)) key += `${name.length}:${name}${text?.length}:${text}`;
  }
  return key;
}

function partsOf(request: PodRequest, key: string): Parts {
  return {
    request,
    sidecar: (choices, settings) =>
      sidecarsFor(settings).get(JSON.stringify(choices) + key, () => {
        const sidecar = buildSidecar(request, choices, settings);
        sidecar.env?.push(stampVariable(stampOf(sidecar, request)));
        return preEncoded(sidecar);
      }),
    volumes(spec) {
      const seconds = tokenSeconds(spec);
      return volumes.get(`${seconds} ${key}`, () => buildVolumes(request.credentials, seconds).map(preEncoded));
    },
  };
}

/** The settings change only with the issuer's roots or address, and then no earlier sidecar is of use. */
function sidecarsFor(settings: SidecarSettings): Memo<V1Container> {
  const before = sidecars?.settings;
  if (!sidecars || SIDECAR_SETTINGS.some((name) => before?.[name] !== settings[name])) {
    sidecars = { settings: { ...settings }, memo: new Memo() };
  }
  return sidecars.memo;
}
