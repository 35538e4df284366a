import jsonPatch from 'fast-json-patch';
import { DEFAULT_INJECTION } from '../../webhook/default-settings.ts';
import { inject } from '../../webhook/inject/inject.ts';

/** A pod with one container. A key without "/" in `annotations` gets `podtls.io/`. */
export function podWith(spec = {}, annotations = {}) {
  const entries = Object.entries({ inject: 'true', ...annotations });
  return {
    metadata: {
      generateName: 'web-',
      annotations: Object.fromEntries(
        entries.map(([key, value]) => [key.includes('/') ? key : `podtls.io/${key}`, value]),
      ),
    },
    spec: { containers: [{ name: 'app', image: 'app' }], ...spec },
  };
}

/** The patch as the API server receives it. */
export function patchFor(pod, settings = {}, namespace = 'shop') {
  return JSON.parse(JSON.stringify(inject(pod, namespace, { ...DEFAULT_INJECTION, ...settings })));
}

export function injected(pod, settings = {}) {
  return jsonPatch.applyPatch(structuredClone(pod), patchFor(pod, settings), true).newDocument;
}

export function sidecarOf(pod) {
  return pod.spec.initContainers.find(({ name }) => name === 'podtls');
}

export function configOf(pod) {
  return JSON.parse(sidecarOf(pod).env.find(({ name }) => name === 'PODTLS_CONFIG').value);
}

/** The pod less everything that has one of our names. Lists and maps that become empty go too. */
export function withoutOurs(value) {
  if (Array.isArray(value)) return value.filter((item) => !/^podtls($|-)/.test(item?.name)).map(withoutOurs);
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value)
    .filter(([key]) => key !== 'podtls.io/injected')
    .map(([key, item]) => [key, withoutOurs(item)]);
  const ourLists = ['initContainers', 'volumes', 'volumeMounts', 'labels'];
  return Object.fromEntries(
    entries.filter(([key, item]) => !ourLists.includes(key) || Object.keys(item ?? {}).length > 0),
  );
}
