/** `podtls list`: a row for each credential, from the record that each pod carries. */
import type { V1Pod } from '@kubernetes/client-node';
import { PODS } from '../../kube/resources.ts';
import { INJECTED_LABEL } from '../../shared/contract/names.ts';
import type { Clock } from '../../shared/process/clock.ts';
import type { Client } from '../cluster/client.ts';
import { EXIT, type Outcome } from '../outcome.ts';
import { type ListFormat, printerFor } from './formats.ts';
import { matches, type Row, type RowFilter, rowsOf } from './rows.ts';

export interface ListFlags extends RowFilter {
  namespace?: string;
  allNamespaces?: boolean;
  selector?: string;
  output: ListFormat;
}

export interface Screen {
  /** Resolves once standard output has taken the text. */
  write(text: string): Promise<void>;
  /** Shows one line on a terminal, in place of the last. An empty one clears it. */
  progress?(text: string): void;
}

export async function listCredentials(
  client: Client,
  flags: ListFlags,
  screen: Screen,
  clock: Clock,
): Promise<Outcome> {
  const namespace = flags.allNamespaces ? undefined : (flags.namespace ?? client.namespace);
  const query = { labelSelector: [flags.selector ?? [], INJECTED_LABEL].flat().join(',') };
  const printer = printerFor(flags.output, namespace === undefined, clock.now());
  const count = { pods: 0, rows: 0 };
  const pick = (pod: V1Pod): Row[] => {
    count.pods++;
    const now = clock.now();
    return rowsOf(pod, now).filter((row) => matches(row, flags, now));
  };
  try {
    for await (const rows of client.pages(PODS, namespace, query, pick)) {
      screen.progress?.('');
      if (rows.length > 0) await screen.write(printer.page(rows, count.rows === 0));
      count.rows += rows.length;
      screen.progress?.(`${count.pods} pods read`);
    }
  } finally {
    screen.progress?.('');
  }
  const where = namespace ? `the namespace ${namespace}. -A looks in all` : 'any namespace';
  const notes =
    count.rows === 0 ? [`no credential ${count.pods > 0 || flags.selector ? 'matches' : 'exists'} in ${where}`] : [];
  return { exitCode: EXIT.ok, stdout: printer.end(count.rows === 0), notes };
}
