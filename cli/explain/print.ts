import { describeSource } from '../../issuer/index.ts';
import { INJECT_ANNOTATION, INJECTION_LABEL } from '../../shared/contract/names.ts';
import type { ProxyConfig } from '../../shared/contract/proxy.ts';
import { quote } from '../../shared/values/errors.ts';
import { presetLines } from '../preset-lines.ts';
import { labelled, lines, section, span, table, when } from '../text.ts';
import type { CredentialReport, Report, State } from './report.ts';

const HEADLINES: Record<State, string> = {
  Ready: 'has its credentials',
  AtRisk: 'has started, but is at risk',
  Waiting: 'is waiting for its credentials',
  Refused: 'is refused its credentials',
  NotInjected: 'asks for a certificate, but has no sidecar',
  NotOptedIn: 'has not opted in',
  Finished: 'has finished, and is served no longer',
};

const SIDECARS = { sidecar: 'injected', once: 'none: an init container writes the files once' };

export function printReport(report: Report, now: number): string {
  const { optIn } = report;
  const setting = (key: string, value?: string | null): string =>
    value === undefined ? 'not known' : value === null ? `${key} is not set` : `${key}: ${quote(value)}`;
  return lines([
    `Pod ${report.namespace}/${report.pod} ${HEADLINES[report.state]}.`,
    ...section(
      'Problems',
      report.problems.map(({ reason, message }) => [reason, message]),
    ),
    ...section('Opt-in', [
      ['Namespace label', setting(INJECTION_LABEL, optIn.namespaceLabel)],
      ['Pod annotation', setting(INJECT_ANNOTATION, optIn.annotation)],
      ['Sidecar', report.mode ? SIDECARS[report.mode] : 'none'],
    ]),
    ...report.credentials.flatMap((each) => section(`Credential ${each.name}`, credentialRows(each, now))),
    ...section(
      'Events',
      report.events.map(({ time, reason, message }) => [`${span(now - Date.parse(time))} ago`, reason, message]),
    ),
    ...section(
      'Notes',
      report.notes.map((note) => [note]),
    ),
    ...section(
      'Not checked, since you may not',
      report.missingRights.map((right) => [right]),
    ),
  ]);
}

function credentialRows(credential: CredentialReport, now: number): string[][] {
  const { name, preset, source, trustOnly, hosts, names, leftOut, expiresAt, trust, trustBasis } = credential;
  const trusting = {
    current: `the newest root (${trustBasis})`,
    behind: 'not known to trust the newest root',
    unknown: 'not known',
  };
  const servesOwn = !trustOnly && !hosts && describeSource(source)?.servesTls !== false;
  return [
    ['Class', source ? `${credential.class} (${source})` : credential.class],
    ...labelled('Preset', preset ? [`${preset.app}, which sets`, ...presetLines(name, preset)] : []),
    ...labelled(
      'Holds',
      trustOnly ? ['only the trust bundle'] : hosts ? [`a certificate for each host in the ConfigMap ${hosts}`] : [],
    ),
    ...labelled(
      'Names',
      table(
        names.map(({ value, origin }) => [value, origin]),
        '',
      ),
    ),
    ...labelled(
      'Left out',
      leftOut.map(({ message }) => message),
    ),
    ...labelled('Serial', credential.serial ? [credential.serial] : []),
    ...labelled('Expires', expiresAt ? [when(expiresAt, now)] : []),
    ['Reload', credential.reload],
    ...labelled('Proxy', credential.proxy ? describeProxy(credential.proxy) : []),
    ...labelled('App holds', servesOwn ? describeHolding(credential, now) : []),
    ...labelled('App trusts', trust ? [trusting[trust]] : []),
  ];
}

function describeProxy({ routes, clients, connect = [] }: ProxyConfig): string[] {
  const admitted = clients?.map(({ namespace, serviceAccount = '*' }) => `${namespace}/${serviceAccount}`);
  const options = (...words: (string | undefined)[]): string =>
    words.some(Boolean) ? ` (${words.filter(Boolean).join(', ')})` : '';
  return [
    ...routes.map(
      ({ tlsPort, appPort, protocol, proxyProtocol }) =>
        `TLS on port ${tlsPort}, to the app's port ${appPort}${options(protocol, proxyProtocol && 'proxy-protocol')}`,
    ),
    ...(routes.length > 0 ? [admitted ? `admits only ${admitted.join(', ')}` : 'admits any client'] : []),
    ...connect.map(
      ({ localPort, host, port, protocol }) =>
        `local port ${localPort}, over TLS to ${host}, port ${port}${options(protocol)}`,
    ),
  ];
}

function describeHolding({ holds, whyUnknown, willBeReplaced }: CredentialReport, now: number): string[] {
  if (!holds) return [`not known: ${whyUnknown}`];
  const basis = {
    handshake: `seen: it served it on port ${holds.port}`,
    reads: 'seen: it read that key',
    stated: 'stated: it keeps the one that it started with',
    proxy: "seen: only the sidecar's proxy uses the key",
  };
  const which = holds.isCurrent
    ? 'the current certificate'
    : `an old certificate, valid until ${when(holds.expiresAt, now)}`;
  return [
    `${which} (${basis[holds.evidence]})`,
    ...(willBeReplaced ? ['podtls will replace the pod before it expires'] : []),
  ];
}
