import { expect } from 'vitest';
import { eventually } from './eventually.ts';
import type { Namespace } from './namespace.ts';

const RBAC = 'rbac.authorization.k8s.io';

/** The name of a user who may do nothing but this to the namespace's pods. */
export async function userWho(ns: Namespace, ...verbs: string[]): Promise<string> {
  const name = `${ns.name}-may-${verbs.join('-')}`;
  const metadata = { name };
  await ns.create({
    apiVersion: `${RBAC}/v1`,
    kind: 'Role',
    metadata,
    rules: [{ apiGroups: [''], resources: ['pods'], verbs }],
  });
  const roleRef = { apiGroup: RBAC, kind: 'Role', name };
  await ns.create({
    apiVersion: `${RBAC}/v1`,
    kind: 'RoleBinding',
    metadata,
    roleRef,
    subjects: [{ kind: 'User', name }],
  });
  const spec = { user: name, resourceAttributes: { namespace: ns.name, resource: 'pods', verb: verbs[0] } };
  await eventually(async () => {
    const { status } = await ns.call('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec });
    expect(status.allowed).toBe(true);
  });
  return name;
}
