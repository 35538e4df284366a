import { CLASSES, CONFIG_MAPS, SECRETS } from '../../../kube/resources.ts';
import { secretData } from '../../support/pki.ts';
import { eventually, startRig } from '../../support/rig.ts';

export const IMPORTED = { source: { importedCA: { secretName: 'own-ca' } } };
export const TRUST = { additionalTrust: [{ configMapName: 'roots', key: 'ca.crt' }] };

/** The rig, with what an admin does to the class `own`. */
export async function startAdmin(options = {}) {
  const rig = await startRig(options);
  const { cluster, namespace } = rig;
  const condition = () => cluster.list(CLASSES, { name: 'own' })[0].status.conditions[0];
  return {
    ...rig,
    putCa: (ca, roots?) =>
      cluster.put(SECRETS, { metadata: { namespace, name: 'own-ca' }, data: secretData(ca, roots) }),
    putRoots: (pem) => cluster.put(CONFIG_MAPS, { metadata: { namespace, name: 'roots' }, data: { 'ca.crt': pem } }),
    condition: (reason) =>
      eventually(() => {
        if (condition().reason !== reason) throw new Error(JSON.stringify(condition()));
        return condition();
      }),
    ownPod: ({ annotations = {}, ...rest } = {}) =>
      rig.startPod({ ...rest, annotations: { class: 'own', ...annotations } }),
    event: (reason, podName?) => eventually(() => rig.events(podName).find((event) => event.reason === reason).message),
  };
}
