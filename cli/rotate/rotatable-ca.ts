/** The CA that `podtls ca rotate` acts on. */

import { describeSource } from '../../issuer/index.ts';
import type { KubeObject, Ref, Resource } from '../../kube/cluster.ts';
import type { ClassCaStatus, RootStatus } from '../../kube/resources.ts';
import { CLASSES, SECRETS } from '../../kube/resources.ts';
import { SERVING_CA_SECRET } from '../../shared/contract/names.ts';
import type { Client } from '../cluster/client.ts';
import { findInstallation, NOT_INSTALLED, servingRoots } from '../cluster/installation.ts';
import { EXIT, Failure } from '../outcome.ts';

export interface CaView extends Omit<ClassCaStatus, 'roots'> {
  roots: (Pick<RootStatus, 'id' | 'notAfter'> & Partial<RootStatus>)[];
}

/** A CA, and the object whose annotations steer it. */
export interface RotatableCa {
  title: string;
  resource: Resource<KubeObject>;
  ref: Ref;
  /** Undefined for the serving CA, which waits for no pod. */
  className?: string;
  read(): Promise<CaView>;
}

export function classCa(client: Client, name: string): RotatableCa {
  async function read(): ReturnType<RotatableCa['read']> {
    const object = await client.get(CLASSES, { name });
    if (!object)
      throw new Failure(EXIT.cluster, `there is no CredentialClass ${name}: "podtls status" lists the classes`);
    const [source] = Object.keys((object.spec as { source?: object }).source ?? {});
    if (!describeSource(source)?.managed) {
      throw new Failure(
        EXIT.problem,
        `class ${name} has the source ${source}, and podtls rotates only a managedCA: replace that CA where it is kept`,
      );
    }
    return { roots: [], ...object.status?.ca };
  }
  return { title: `the CA of class ${name}`, resource: CLASSES, ref: { name }, className: name, read };
}

export async function servingCa(client: Client, podtlsNamespace?: string): Promise<RotatableCa> {
  const { namespace, webhook } = await findInstallation(client, podtlsNamespace);
  if (!webhook) throw new Failure(EXIT.cluster, NOT_INSTALLED);
  if (client.missingRights.size > 0)
    throw new Failure(EXIT.cluster, `you may not ${[...client.missingRights]}: ask for that right`);
  const read: RotatableCa['read'] = async () => ({ roots: servingRoots(await findInstallation(client)) });
  return { title: 'the serving CA', resource: SECRETS, ref: { namespace, name: SERVING_CA_SECRET }, read };
}
