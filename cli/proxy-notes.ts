/** What `podtls inject` says about a pod with `podtls.io/proxy`. */
import { parseAnnotations } from '../shared/annotations/parse.ts';
import type { Presets } from '../shared/annotations/presets.ts';
import { containersOf, type Pod } from '../webhook/inject/pod.ts';
import { planProbes, resolvePort } from '../webhook/inject/probes.ts';

export function proxyNotes({ metadata, spec }: Pod, presets: Presets): { notes: string[]; warnings: string[] } {
  const credentials = parseAnnotations(metadata?.annotations, presets)?.credentials ?? [];
  const notes = planProbes(spec, credentials, undefined).probes.map(
    ({ container, field }) =>
      `podtls.io/proxy points the ${field} of container ${container} at the sidecar, which makes the same request to the app on loopback`,
  );
  // The probes' port must not let a caller start a hook, so hooks stay as they are.
  const appPorts = credentials.flatMap(({ options }) => options.proxy ?? []).map(({ appPort }) => appPort);
  const warnings = containersOf(spec).flatMap(({ container }) =>
    (['postStart', 'preStop'] as const).flatMap((hook) => {
      const { port, host, scheme } = container.lifecycle?.[hook]?.httpGet ?? {};
      const isPlainCall = port !== undefined && !host && scheme !== 'HTTPS';
      return isPlainCall && appPorts.includes(resolvePort(container, port) ?? 0)
        ? `the kubelet makes the ${hook} call of container ${container.name} to the pod's IP, where an app behind podtls.io/proxy should not listen: use an exec hook that calls loopback`
        : [];
    }),
  );
  return { notes, warnings };
}
