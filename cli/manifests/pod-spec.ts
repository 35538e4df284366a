/** The types of the fields that the webhook reads. In a cluster, the API server has checked them before it calls. */
import { z } from 'zod';
import { milliUnits } from '../../shared/values/quantity.ts';
import { describeIssue } from '../../shared/values/schema-issue.ts';

const object = <Shape extends z.ZodRawShape>(shape: Shape) => z.looseObject(shape).partial();
const list = <Item extends z.ZodType>(item: Item) => z.array(item).optional();
const integer = z.custom<number>(Number.isInteger, 'expected a whole number, without quotes');
const flag = z.boolean('expected true or false, without quotes');
const text = z.string('expected text, in quotes if it looks like a number');
const quantity = z.custom<string>(
  (value) => ['string', 'number'].includes(typeof value) && milliUnits(`${value}`.trim()) >= 0,
  'expected a quantity, such as 100m or 64Mi',
);

const amounts = z.record(z.string(), quantity);
const resources = object({ requests: amounts, limits: amounts }).optional();
const securityContext = object({
  runAsUser: integer,
  runAsGroup: integer,
  fsGroup: integer,
  runAsNonRoot: flag,
}).optional();

const container = z.looseObject({
  name: text,
  env: list(object({ name: text, value: text })),
  ports: list(z.looseObject({ containerPort: integer })),
  volumeMounts: list(
    z.looseObject({ name: text, mountPath: text, subPath: text.optional(), readOnly: flag.optional() }),
  ),
  volumeDevices: list(z.looseObject({ devicePath: text })),
  resources,
  securityContext,
});

const terms = list(object({ matchExpressions: list(object({})) }));
const podSpec = z.looseObject({
  containers: z.array(container),
  initContainers: list(container),
  volumes: list(z.looseObject({ name: text, projected: object({ sources: list(object({})) }).optional() })),
  imagePullSecrets: list(object({})),
  hostNetwork: flag.optional(),
  hostPID: flag.optional(),
  shareProcessNamespace: flag.optional(),
  terminationGracePeriodSeconds: integer.optional(),
  affinity: object({
    nodeAffinity: object({ requiredDuringSchedulingIgnoredDuringExecution: object({ nodeSelectorTerms: terms }) }),
  }).optional(),
  resources,
  securityContext,
});

/** `path` leads to the pod, for the message. */
export function podSpecProblem(spec: unknown, path: string[]): string | undefined {
  const { error } = podSpec.safeParse(spec);
  return error && describeIssue(error, ...path, 'spec');
}
