// Takes about 20 s. It needs no cluster: it reads what Helm 3 and Helm 4 render.
import { cpSync, mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { version } from '../../package.json';
import { CHART, helms, parentChart, render } from '../support/chart.ts';
import { lastReleaseChart } from '../support/last-release.ts';
import { RUN_DIR } from '../support/settings.ts';

const HELMS = await helms();
const LATEST = HELMS[1].helm;
const HEX = '0123456789abcdef'.repeat(4);
const DIGEST = `sha256:${HEX}`;
const OTHER_DIGEST = `sha256:${'f'.repeat(64)}`;

const find = (objects, kind, name) => objects.find((each) => each.kind === kind && each.metadata.name === name);
const podOf = (objects, component) => find(objects, 'Deployment', `podtls-${component}`).spec.template;
const settingsOf = (objects, component) => JSON.parse(podOf(objects, component).spec.containers[0].env[0].value);
const podsIn = (objects) => objects.flatMap((each) => (each.kind === 'Pod' ? each : (each.spec?.template ?? [])));
/** Those of every pod, and the one for sidecars. */
const imagesIn = (objects) => [
  ...new Set([
    ...podsIn(objects).map(({ spec }) => spec.containers[0].image),
    settingsOf(objects, 'webhook').injection.image,
  ]),
];
const failureOf = (rendering) =>
  rendering.then(
    () => undefined,
    ({ message }) => message.replace(/^.*\n/, ''),
  );

describe.each(HELMS)('Helm $major', ({ helm }) => {
  test.each([
    [`image: { repository: r.example/podtls, tag: "${DIGEST}" }`, `r.example/podtls@${DIGEST}`],
    [`image: { tag: "@${DIGEST}" }`, `podtls@${DIGEST}`],
    [`image: { tag: "1.2.3@${DIGEST}" }`, `podtls:1.2.3@${DIGEST}`],
    [`image: { repository: podtls@sha256, tag: "${HEX}" }`, `podtls@${DIGEST}`],
    [`image: { digest: "${DIGEST}" }`, `podtls@${DIGEST}`],
    [`image: { tag: v1, digest: "${DIGEST}\\n" }`, `podtls:v1@${DIGEST}`],
    ['image: { tag: "0123456" }', 'podtls:0123456'],
    ['global: { imageRegistry: mirror.example:5000 }', `mirror.example:5000/podtls:${version}`],
    ['{ global: { imageRegistry: m.example/x/ }, image: { repository: ghcr.io/a/b } }', `m.example/x/a/b:${version}`],
    [
      '{ global: { imageRegistry: m.example }, image: { repository: team/podtls } }',
      `m.example/team/podtls:${version}`,
    ],
  ])('%s names one image everywhere', async (values, image) => {
    expect(imagesIn(await render(helm, values))).toEqual([image]);
  });

  test.each([
    ['image: { tag: 1.10 }', /image.tag/],
    ['image: { tag: 1.0 }', /image\.tag .* quotes/],
    ['image: { tag: 0451237 }', /image\.tag .* quotes/],
    ['issuer: { image: { tag: 1e3 } }', /issuer\.image\.tag .* quotes/],
    ['image: { tag: 12345678901234567890 }', /image\.tag .* quotes/],
    ['image: { tag: "sha256:0123" }', /image\.tag .* whole digest/],
    [`image: { digest: "${HEX}" }`, /image.digest/],
    [`image: { tag: "${DIGEST}", digest: "${OTHER_DIGEST}" }`, /different digests/],
    ['image: { repository: "r.example/podtls:1" }', /put a tag in image\.tag/],
    ['global: { imageRegistry: "https://m.example" }', /global\.imageRegistry/],
    ['webhook: { port: 9406 }', /both 9406/],
    ['webhook: { hostNetwork: true, port: 10250 }', /kubelet's/],
    ['signers: { kubernetesCSR: [issuers.cert-manager.io/ca] }', /NAMESPACE\.NAME/],
    ['tests: { namespace: podtls }', /tests\.namespace/],
  ])('%s is refused with its cause', async (values, cause) => {
    expect(await failureOf(render(helm, values))).toMatch(cause);
  });

  test('a tag of digits is spelt as written with --set', async () => {
    expect(imagesIn(await render(helm, {}, { flags: ['--set', 'image.tag=0'] }))).toEqual(['podtls:0']);
    expect(imagesIn(await render(helm, {}, { flags: ['--set', 'image.tag=0451237'] }))).toEqual(['podtls:0451237']);
  });

  test("the last release's values, which --reuse-values puts in place of today's, need none of the newer ones", async () => {
    const chart = mkdtempSync(join(RUN_DIR, 'reused-'));
    const released = join(await lastReleaseChart(), 'values.yaml');
    cpSync(CHART, chart, { recursive: true });
    cpSync(released, join(chart, 'values.yaml'));
    expect(await render(helm, {}, { chart })).toEqual(await render(helm, readFileSync(released, 'utf8')));
  });

  test.each([
    ['{}', true],
    ['eviction: { enabled: null }', true],
    ['eviction: { enabled: false }', false],
  ])('with %s, the rights and both programs agree that eviction is %s', async (values, eviction) => {
    const objects = await render(helm, values);
    const granted = find(objects, 'ClusterRole', 'podtls-issuer').rules.flatMap(({ resources }) => resources);
    for (const resource of ['pods/eviction', 'replicasets', 'statefulsets', 'daemonsets', 'replicationcontrollers'])
      expect(granted.includes(resource), resource).toBe(eviction);
    expect(settingsOf(objects, 'issuer').eviction).toBe(eviction);
    expect(settingsOf(objects, 'webhook').injection.eviction).toBe(eviction);
  });

  test('sidecar.readOnlyMounts reaches the webhook', async () => {
    const objects = await render(helm, { sidecar: { readOnlyMounts: true } });
    expect(settingsOf(objects, 'webhook').injection.readOnlyMounts).toBe(true);
  });

  test('as a subchart, it takes the globals, keeps its own version, and follows its condition', async () => {
    const chart = parentChart({ alias: 'tls', condition: 'tls.enabled' });
    const global = { imageRegistry: 'm.example', imagePullSecrets: ['all'], storageClass: 'fast' };
    const tls = { enabled: true, imagePullSecrets: [{ name: 'own' }], issuer: { nodeSelector: null } };
    const objects = await render(helm, { global, tls }, { chart });
    expect(imagesIn(objects)).toEqual([`m.example/podtls:${version}`]);
    expect(podOf(objects, 'issuer').spec.imagePullSecrets).toEqual([{ name: 'own' }, { name: 'all' }]);
    expect(await render(helm, { tls: { enabled: false } }, { chart, flags: ['--include-crds'] })).toEqual([]);
  });

  test('enabled: false is not ignored where the parent lacks the condition', async () => {
    const rendering = render(helm, { podtls: { enabled: false } }, { chart: parentChart({}) });
    expect(await failureOf(rendering)).toContain('condition: podtls.enabled');
  });

  test('empty lists and maps, as in "nodeSelector:", are the defaults', async () => {
    const emptied = (values) =>
      Object.fromEntries(
        Object.entries(values).flatMap(([key, value]) => {
          if (typeof value !== 'object' || key === 'spec') return [];
          return [[key, Object.keys(value).length === 0 ? null : emptied(value)]];
        }),
      );
    const defaults = parse(readFileSync(join(CHART, 'values.yaml'), 'utf8'));
    expect(await render(helm, emptied(defaults))).toEqual(await render(helm));
  });
});

test('any value that is left empty either works, or is named in the refusal', async () => {
  const pathsIn = (values) =>
    Object.entries(values).flatMap(([key, value]) => [
      [key],
      ...(value?.constructor === Object ? pathsIn(value).map((path) => [key, ...path]) : []),
    ]);
  for (const path of pathsIn(parse(readFileSync(join(CHART, 'values.yaml'), 'utf8')))) {
    const rendering = render(
      LATEST,
      path.reduceRight((value, key) => ({ [key]: value }), null),
    );
    const failure = await failureOf(rendering);
    if (failure) {
      expect.soft(failure, path.join('.')).toContain(path.at(-1));
      expect.soft(failure, path.join('.')).not.toMatch(/nil pointer|error calling|wrong type|parse error/);
    } else {
      const objects = await rendering;
      const settings = ['issuer', 'webhook'].map((component) => settingsOf(objects, component));
      expect.soft(JSON.stringify(settings), path.join('.')).not.toMatch(/null|<nil>/);
    }
  }
});

test("the issuer's own image does not inherit the digest of another", async () => {
  const imageOf = async (image) =>
    podOf(await render(LATEST, { image: { digest: DIGEST }, issuer: { image } }), 'issuer').spec.containers[0].image;
  expect(await imageOf({ tag: '1.2.3-kerberos' })).toBe('podtls:1.2.3-kerberos');
  expect(await imageOf({ digest: OTHER_DIGEST })).toBe(`podtls@${OTHER_DIGEST}`);
  expect(await imageOf({ pullPolicy: 'Always' })).toBe(`podtls@${DIGEST}`);
});

test('common labels are strings on every object and pod, and change no selector', async () => {
  const on = { enabled: true };
  const features = {
    networkPolicy: on,
    monitoring: { podMonitors: on, prometheusRule: on, dashboard: on },
    signers: { kubernetesCSR: ['issuers.cert-manager.io/pki.ca'] },
    secretSource: { namespaces: ['shop'] },
    issuer: { autoscaling: on, podLabels: { tier: 1, 'app.kubernetes.io/component': 'theirs' } },
  };
  const commonLabels = { centre: 20_240_101, audited: true, 'app.kubernetes.io/name': 'theirs' };
  const objects = await render(LATEST, { ...features, commonLabels });
  for (const { metadata } of [...objects, ...podsIn(objects)]) {
    expect(metadata.labels).toMatchObject({ centre: '20240101', audited: 'true', 'app.kubernetes.io/name': 'podtls' });
  }
  expect(podOf(objects, 'issuer').metadata.labels).toMatchObject({
    tier: '1',
    'app.kubernetes.io/component': 'issuer',
  });
  expect(podOf(objects, 'webhook').metadata.labels.tier).toBeUndefined();
  const selectors = (all) => all.map(({ spec }) => spec?.selector);
  expect(selectors(objects)).toEqual(selectors(await render(LATEST, features)));
});

test("with namespaceOverride, only helm test's first pod mentions the release's namespace", async () => {
  const values = { namespaceOverride: 'trust', networkPolicy: { enabled: true } };
  const objects = await render(LATEST, values, { flags: ['-n', 'elsewhere'] });
  const there = objects.filter((each) => JSON.stringify(each).includes('elsewhere'));
  expect(there).toMatchObject([{ kind: 'Pod', metadata: { name: 'podtls-helm-test' } }]);
  expect(settingsOf(objects, 'issuer').namespace).toBe('trust');
});

test('helm test creates, and so deletes, no namespace that the user names', async () => {
  const objects = await render(LATEST, { tests: { namespace: 'shop' } });
  expect(objects.filter(({ kind }) => kind === 'Namespace')).toEqual([]);
  const inShop = objects.filter(({ metadata }) => metadata.namespace === 'shop');
  expect(inShop.map(({ kind }) => kind).sort()).toEqual(['Pod', 'ServiceAccount']);
});

test("the chart's PriorityClass serves each component that names no other", async () => {
  const own = { priorityClassName: 'ours' };
  const objects = await render(LATEST, { issuer: own });
  expect(['issuer', 'webhook'].map((each) => podOf(objects, each).spec.priorityClassName)).toEqual(['ours', 'podtls']);
  expect(find(objects, 'PriorityClass', 'podtls')).toBeDefined();
  expect(find(await render(LATEST, { issuer: own, webhook: own }), 'PriorityClass', 'podtls')).toBeUndefined();
});

test("podtls's own pods opt out of a mesh, unless the values say otherwise", async () => {
  const objects = await render(LATEST, { webhook: { podLabels: { 'sidecar.istio.io/inject': true } } });
  expect(podOf(objects, 'issuer').metadata).toMatchObject({
    labels: { 'sidecar.istio.io/inject': 'false', 'istio.io/dataplane-mode': 'none' },
    annotations: { 'linkerd.io/inject': 'disabled' },
  });
  expect(podOf(objects, 'webhook').metadata.labels['sidecar.istio.io/inject']).toBe('true');
});

test("a spread constraint gets the component's selector unless it has one", async () => {
  const own = { topologyKey: 'rack', maxSkew: 2, whenUnsatisfiable: 'DoNotSchedule', labelSelector: {} };
  const objects = await render(LATEST, { webhook: { topologySpreadConstraints: [{ topologyKey: 'row' }, own] } });
  const { selector } = find(objects, 'Deployment', 'podtls-webhook').spec;
  expect(podOf(objects, 'webhook').spec.topologySpreadConstraints).toEqual([
    { topologyKey: 'row', maxSkew: 1, whenUnsatisfiable: 'ScheduleAnyway', labelSelector: selector },
    own,
  ]);
});

test('the network policies leave the issuer open to all pods, and narrow what the values narrow', async () => {
  const [webhookFrom, metricsFrom] = [[{ ipBlock: { cidr: '10.0.0.0/28' } }], [{ podSelector: {} }]];
  const egress = [{ ports: [{ port: 6443 }] }];
  const objects = await render(LATEST, { networkPolicy: { enabled: true, webhookFrom, metricsFrom, egress } });
  for (const [component, from] of [['issuer'], ['webhook', webhookFrom]]) {
    expect(podOf(objects, component).spec.containers[0].ports.map(({ name }) => name)).toEqual(['https', 'metrics']);
    expect(find(objects, 'NetworkPolicy', `podtls-${component}`).spec).toEqual({
      podSelector: find(objects, 'Deployment', `podtls-${component}`).spec.selector,
      policyTypes: ['Ingress', 'Egress'],
      ingress: [
        { ports: [{ port: 'https' }], from },
        { ports: [{ port: 'metrics' }], from: metricsFrom },
      ],
      egress,
    });
  }
  const open = await render(LATEST, { networkPolicy: { enabled: true } });
  expect(find(open, 'NetworkPolicy', 'podtls-issuer').spec.egress).toEqual([{}]);
  expect(find(await render(LATEST), 'NetworkPolicy', 'podtls-issuer')).toBeUndefined();
});

test("every pod stays within OpenShift's restricted-v2, which assigns the user and groups itself", async () => {
  const pods = podsIn(await render(LATEST));
  expect(pods).toHaveLength(4);
  for (const { spec } of pods) {
    expect(spec.securityContext).toEqual({ runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } });
    expect(spec.containers.map(({ securityContext }) => securityContext)).toEqual([
      { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    ]);
    expect(JSON.stringify(spec)).not.toMatch(/"host(Network|Path|Port|PID|IPC)"/);
  }
});
