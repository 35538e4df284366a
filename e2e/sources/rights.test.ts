// Takes about 5 s. It needs no cluster.
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { SOURCES } from '../../issuer/sources/table.ts';
import { run, tools } from '../support/index.ts';

const [helm] = await tools('helm');
const ENABLING = {
  'signers.certManager': 'true',
  'signers.kubernetesCSR': '{example.com/pods,issuers.cert-manager.io/pki.ca}',
  'secretSource.namespaces': '{shop}',
};

/** Each right that the chart grants, as ROLE, RESOURCE and VERB. */
async function granted(...flags) {
  const objects = parseAllDocuments(await run([helm, 'template', 'podtls', 'charts/podtls', ...flags]));
  return objects
    .map((document) => document.toJS())
    .filter((object) => object?.kind.endsWith('Role'))
    .flatMap(({ kind, metadata, rules }) =>
      rules.flatMap(({ resources, verbs }) =>
        resources.flatMap((resource) => verbs.map((verb) => `${kind}/${metadata.name} ${resource} ${verb}`)),
      ),
    );
}

const plain = await granted();

test.each(Object.entries(SOURCES).filter(([, { rights }]) => rights))(
  'the Helm value of the source %s grants exactly the rights that it declares',
  async (_, { rights: { helmValue, verbs } }) => {
    const added = (await granted('--set', `${helmValue}=${ENABLING[helmValue]}`)).filter(
      (each) => !plain.includes(each),
    );
    const declared = Object.entries(verbs).flatMap(([resource, list]) => list.map((verb) => `${resource} ${verb}`));
    expect(added.map((each) => each.replace(/^\S+ /, '')).sort()).toEqual(declared.sort());
  },
);
