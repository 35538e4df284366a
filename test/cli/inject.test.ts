import { expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { injectFiles } from '../../cli/inject.ts';
import { commandSamples } from '../support/manual-samples.ts';
import { podtls } from './command.ts';

const POD = `apiVersion: v1
kind: Pod
metadata:
  name: web # the shop's front
  annotations:
    podtls.io/inject: "true"
spec:
  containers:
    - name: app
      image: web
`;
const template = () => ({ metadata: { annotations: { 'podtls.io/inject': 'true' } }, spec: parse(POD).spec });

function inject(text, flags = {}) {
  return injectFiles([{ name: 'app.yaml', text }], {
    output: 'yaml',
    image: 'podtls:test',
    podtlsNamespace: 'podtls',
    ...flags,
  });
}
const asJson = (text) => JSON.parse(inject(text, { output: 'json' }).stdout);

test('what a preset set is noted beside the output', () => {
  const { notes, exitCode } = inject(
    POD.replace('spec:', '    podtls.io/app: rabbitmq\n    podtls.io/verify-grace: 5m\nspec:'),
    { warningsAsErrors: true },
  );
  expect([exitCode, notes.map((note) => note.replace(/.*the preset /, ''))]).toEqual([
    0,
    ['rabbitmq sets podtls.io/verify-port: 5671', 'rabbitmq sets podtls.io/on-trust-change: watched'],
  ]);
});

test('a probe that the proxy takes over is noted, and a hook that it would break is a warning', () => {
  const pod = parse(POD);
  pod.metadata.annotations['podtls.io/proxy'] = '8443:8080';
  const call = { httpGet: { path: '/', port: 8080 } };
  Object.assign(pod.spec.containers[0], { readinessProbe: call, lifecycle: { preStop: { ...call } } });
  const { notes, warnings, stdout } = inject(stringify(pod, { aliasDuplicateObjects: false }));
  expect(notes).toEqual([expect.stringContaining('points the readinessProbe of container app at the sidecar')]);
  expect(warnings).toEqual([expect.stringMatching(/preStop call of container app.*use an exec hook/)]);
  expect(parse(stdout).spec.containers[0].readinessProbe.httpGet.path).toBe('/podtls/app/readinessProbe');
  expect(inject(stdout).stdout).toBe(stdout);
});

test('a probe that YAML shares by an anchor is changed in each place by itself', () => {
  const text = `${POD.replace('spec:', '    podtls.io/proxy: "8443:8080"\nspec:')}      readinessProbe: &probe { tcpSocket: { port: 8080 } }
      livenessProbe: *probe
`;
  const [{ readinessProbe, livenessProbe }] = parse(inject(text).stdout).spec.containers;
  expect([readinessProbe, livenessProbe].map(({ httpGet }) => httpGet.path)).toEqual([
    '/podtls/app/readinessProbe',
    '/podtls/app/livenessProbe',
  ]);
});

test('every workload kind gets one sidecar, also inside Lists, and a second pass changes nothing', () => {
  const kinds = ['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'ReplicationController', 'Job', 'Rollout'];
  const items = [
    ...kinds.map((kind) => ({ kind, spec: { template: template() } })),
    { kind: 'CronJob', spec: { jobTemplate: { spec: { template: template() } } } },
    { kind: 'PodTemplate', template: template() },
    { kind: 'PodList', items: [template()] },
    { apiVersion: 'example.com/v1', kind: 'MachineSet', spec: { template: { spec: { size: 1 } } } },
  ];
  const { stdout } = inject(stringify({ kind: 'List', items }));
  expect(stdout.match(/sidecar\.cjs/g)).toHaveLength(10);
  expect(inject(stdout).stdout).toBe(stdout);
});

test.for([
  ['CRLF', POD.replaceAll('\n', '\r\n')],
  ['empty documents', `---\n---\n# nothing\n---\n${POD}---\n`],
  ['a byte order mark after cat', `# first\n---\n\uFEFF${POD}`],
  ['a directive and an end marker', `%YAML 1.1\n---\n${POD}...\n`],
  ['JSON with tabs', JSON.stringify(parse(POD), undefined, '\t')],
  ['the empty keys of a chart', `${POD}      volumeMounts:\n  volumes:\n  initContainers: []\n`],
  ['a repeated key', POD.replace('spec:', 'spec: {}\nspec:')],
])('%s gives the same pod', ([, text]) => {
  expect(asJson(text)).toEqual(asJson(POD));
  expect(parseAllDocuments(inject(text).stdout).flatMap((each) => each.toJS() ?? [])).toEqual([asJson(POD)]);
});

test('a stream of JSON objects is read', () => {
  expect(asJson(JSON.stringify(parse(POD)).repeat(2)).items).toEqual([asJson(POD), asJson(POD)]);
});

test('comments and spelling stay, and values mean what they mean to Kubernetes', () => {
  const values = 'x: [0644, 0o17, 0x1F, 1_000, yes, Off, 2024-01-02, 1:30, 1.10, "010", 9007199254740993]\n';
  const untouched = '# As it was.\nkind:   ConfigMap\ndata: {a:    &b c}\n';
  const { stdout } = inject(`${POD}${values}---\n${untouched}`);
  expect(stdout).toContain("name: web # the shop's front");
  expect(stdout).toContain(values.slice(4, -2));
  expect(stdout.endsWith(untouched)).toBe(true);
  expect(asJson(POD + values).x.slice(0, -1)).toEqual([
    420,
    15,
    31,
    1000,
    true,
    false,
    '2024-01-02',
    '1:30',
    1.1,
    '010',
  ]);
  expect(inject(POD + values, { output: 'json' }).stdout).toContain(' 9007199254740993\n');
});

test('a mount does not leak through an anchor or a merge key', () => {
  const text = `${POD.replace('"true"', '"true"\n    podtls.io/containers: app').replace('- name', '- &app\n      name')}      volumeMounts: [{name: data, mountPath: /data}]
    - <<: *app
      name: other
`;
  const [app, other] = parse(inject(text).stdout).spec.containers;
  expect(app.volumeMounts).toHaveLength(2);
  expect(other).toEqual({ name: 'other', image: 'web', volumeMounts: [{ name: 'data', mountPath: '/data' }] });
});

test("the reference's sample is the error for a Deployment with an unquoted value", () => {
  const service = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'web' } };
  const deployment = {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'web' },
    spec: { template: template() },
  };
  const { errors } = inject(`${stringify(service)}---\n${stringify(deployment).replace('"true"', 'true')}`);
  expect(errors.map((error) => `error: ${error}\n`)).toEqual([commandSamples().inject.output]);
});

const bomb = Array.from({ length: 9 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`).join('\n');
test.for([
  [
    POD.replace('"true"', 'true'),
    'annotation podtls.io/inject has the unquoted value true, but Kubernetes needs the quotes',
  ],
  [POD.replace('"true"', '"true"\n    podtls.io/key-mode: 0600'), 'write "0600"'],
  [POD.replace('"true"', '"true"\n    podtls.io/names: [pod]'), 'podtls.io/names is a list or a map'],
  [
    `${POD}---\n${POD.replace('"true"', '"true"\n    podtls.io/lifetime: soon')}`,
    'app.yaml:12, document 2 (Pod web): annotation podtls.io/lifetime',
  ],
  [POD.replace('- name', '  name'), 'spec.containers'],
  [POD.replace('  name: web', '\tname: web'), 'app.yaml:4, document 1: not valid YAML'],
  [`${POD}a: *missing`, 'has no anchor'],
  [`${POD}a: &a [*a]`, 'contains itself'],
  [`${POD}a0: &a0 x\n${bomb}`, 'expand to more than'],
  [POD.replace('Pod', 'pod'), '"pod" is not a kind'],
  [`${POD}      ports: [{containerPort: "9405"}]`, 'containerPort'],
  [`\`\`\`yaml\n${POD}\`\`\``, 'Remove the lines with'],
  ['replicas: 2', 'not a Kubernetes object'],
  ['\n', 'no manifest'],
])('refusal %# names the cause, and prints nothing', ([text, message]) => {
  expect(inject(text)).toEqual({ exitCode: 1, errors: [expect.stringContaining(message)], warnings: [] });
});

test('an annotation on the workload is a warning, or an error on request', () => {
  const text = stringify({
    kind: 'Deployment',
    metadata: template().metadata,
    spec: { template: { spec: template().spec } },
  });
  expect(inject(text)).toMatchObject({
    exitCode: 0,
    warnings: [expect.stringContaining("move it to the pod template's")],
  });
  expect(inject(text, { warningsAsErrors: true }).exitCode).toBe(1);
});

test('the command joins standard input and a folder', async () => {
  const { code, stdout } = await podtls(['inject', '-f', '-', '-f=examples/autocert', '-ojson'], `\uFEFF${POD}`);
  expect(JSON.parse(stdout).items.map(({ kind }) => kind)).toEqual(['Pod', 'Service', 'Deployment', 'CredentialClass']);
  expect(code).toBe(0);
});

test.concurrent.for([
  [['inject', '-f', 'missing.yaml'], 'cannot read missing.yaml: no such file'],
  [['inject', '-f', '-'], 'save it as UTF-8'],
  [['explian', 'web'], 'Did you mean explain?'],
  [['status'], 'there is no kubeconfig'],
])('a slip in %j is one line and exit code 2', async ([args, message]) => {
  const { code, stderr } = await podtls(args, Buffer.from(`\uFEFF${POD}`, 'utf16le'));
  expect({ code, lines: stderr.trimEnd().split('\n') }).toEqual({ code: 2, lines: [expect.stringContaining(message)] });
});

const knative = (metadata = {}) =>
  stringify({
    apiVersion: 'serving.knative.dev/v1',
    kind: 'Service',
    spec: { template: { metadata, spec: { containers: [{ image: 'greeter' }] } } },
  });

test.for([
  ['a Knative Service', knative()],
  ['one that opts in, whose pods the webhook will see', knative(template().metadata)],
  [
    'a class that is being rotated',
    'apiVersion: podtls.io/v1alpha1\nkind: CredentialClass\nmetadata:\n  annotations: { podtls.io/rotate: now }\n',
  ],
  ['a custom kind that is spelt like a built-in one', 'apiVersion: example.com/v1\nkind: Statefulset\n'],
])('%s passes as it is', ([, text]) => {
  expect(inject(text, { warningsAsErrors: true })).toEqual({ exitCode: 0, stdout: text, warnings: [], notes: [] });
});

test('a broken pod that has not opted in is only a warning', () => {
  const text = 'apiVersion: apps/v1\nkind: Deployment\nspec: { template: { spec: { nodeName: a } } }\n';
  expect(inject(text)).toEqual({
    exitCode: 0,
    stdout: text,
    notes: [],
    warnings: [expect.stringContaining('spec.containers')],
  });
});

const typo = { 'podtls.io/inject': 'true', 'podtls.io/lifetime': 'one day' };
const custom = (spec) => stringify({ apiVersion: 'example.com/v1', kind: 'Thing', spec });

test.for([
  ["KEDA's ScaledJob", custom({ jobTargetRef: { template: { ...template(), metadata: { annotations: typo } } } })],
  ['a Knative Service', knative({ annotations: typo })],
  ['a list of groups', custom({ groups: [{}, { template: { metadata: { annotations: typo } } }] })],
  ['podMetadata', custom({ podMetadata: { annotations: typo } })],
  ['podAnnotations', custom({ values: { podAnnotations: typo } })],
  ['a field beside a good template', custom({ template: template(), leader: { annotations: typo } })],
])('a bad annotation is found in %s', ([, text]) => {
  expect(inject(text)).toMatchObject({
    exitCode: 1,
    errors: [expect.stringContaining('podtls.io/lifetime has the value')],
  });
});

test.for([
  [
    custom({ podMetadata: { annotations: { 'podtls.io/class': 'a' } } }),
    /spec.podMetadata.annotations: .* not opted in/,
  ],
  [stringify({ apiVersion: 'v1', kind: 'Namespace', metadata: template().metadata }), /has no effect here/],
])('an annotation without effect is a warning: %#', ([text, message]) => {
  expect(inject(text)).toMatchObject({ exitCode: 0, warnings: [expect.stringMatching(message)] });
});

const workload = (apiVersion, kind) => stringify({ apiVersion, kind, spec: { template: template() } });

test.for([
  [workload('apps/v1', 'STATEFULSET'), '"STATEFULSET" is not a kind: spell it exactly, as in StatefulSet'],
  [workload('batch/v1', 'Cronjob'), 'as in CronJob'],
  [workload('apps/v1', 'Deploymnet'), 'as in Deployment'],
  [POD.replace('Pod', 'Pods'), 'as in Pod'],
  [
    `${POD}  securityContext: { runAsUser: "1000" }`,
    'spec.securityContext.runAsUser: expected a whole number, without quotes',
  ],
  [`${POD}      securityContext: { runAsUser: "1000" }`, 'containers[0].securityContext.runAsUser'],
  [`${POD}  hostNetwork: "false"`, 'spec.hostNetwork: expected true or false'],
  [`${POD}      resources: { limits: { memory: 1GB } }`, 'limits.memory: expected a quantity'],
  [`${POD}      volumeMounts: [{ name: a }]`, 'mountPath'],
  [custom({ podAnnotations: { 'podtls.io/inject': true } }), 'needs the quotes'],
])('the slip %# gets a message', ([text, message]) => {
  expect(inject(text)).toMatchObject({ exitCode: 1, errors: [expect.stringContaining(message)] });
});
