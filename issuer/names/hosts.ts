/** Machines outside the cluster, from a ConfigMap: each key is a host, and its value lists that host's names. */

import { type NameEntry, POD_PLACEHOLDER, parseNameEntries } from '../../shared/annotations/name-entry.ts';
import { LIMITS } from '../../shared/contract/names.ts';
import type { Subject } from '../../shared/contract/protocol.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { FILE_NAMES } from '../../shared/contract/sidecar-config.ts';
import { InvalidValue, quote } from '../../shared/values/errors.ts';
import { splitList } from '../../shared/values/list.ts';
import { fitAttribute } from '../../shared/x509/subject.ts';
import type { Facts } from '../cache/facts.ts';
import type { Policy } from '../policy/policy.ts';
import { attributesFor } from '../policy/subject.ts';
import type { NameContext } from './name.ts';
import { byPattern, lacksPermission } from './permissions.ts';
import { byType } from './resolve.ts';

type Context = NameContext & { facts: Facts };

/** Keyed by the ConfigMap's data. The data and the policy are replaced when they change, so no entry is ever stale. */
const checked = new WeakMap<object, { policy: Policy; outcome: Subject[] | Refusal }>();

export function hostSubjects(configMap: string, context: Context): Subject[] {
  const { pod, policy, facts } = context;
  const refusal = lacksPermission(policy, 'hosts', 'certificates for outside machines');
  if (refusal) throw refusal;

  const where = `the ConfigMap ${pod.namespace}/${configMap}`;
  const data = facts.hosts(pod.namespace, configMap);
  let known = data && checked.get(data);
  if (known?.policy !== policy) {
    known = { policy, outcome: readHosts(data ?? {}, where, context) };
    if (data) checked.set(data, known);
  }
  if (known.outcome instanceof Refusal) throw known.outcome;
  return known.outcome;
}

function readHosts(data: Record<string, string>, where: string, context: Context): Subject[] | Refusal {
  const hosts = Object.keys(data);
  if (hosts.length === 0)
    return new Refusal('WaitingForHosts', `${where} does not exist or is empty: create it, with a key for each host`);
  if (hosts.length > LIMITS.hostsPerPod) {
    return new Refusal(
      'HostsInvalid',
      `${where} lists ${hosts.length} hosts, and the limit is ${LIMITS.hostsPerPod}: split it over several pods`,
    );
  }
  const subjects: Subject[] = [];
  for (const host of hosts.sort()) {
    try {
      subjects.push(subjectOf(host, data[host] ?? '', context));
    } catch (error) {
      if (!(error instanceof InvalidValue || error instanceof Refusal)) throw error;
      const code = error instanceof Refusal ? error.code : 'HostsInvalid';
      return new Refusal(code, `host ${host} in ${where}: ${error.message}`);
    }
  }
  return subjects;
}

function subjectOf(host: string, text: string, context: Context): Subject {
  // A shell's glob skips a name that starts with a dot, and a command reads one that starts with a dash as an option.
  if (/^[.-]/.test(host) || FILE_NAMES.some((file) => file === host)) {
    throw new InvalidValue(
      'the key becomes a folder, so it must not start with "." or "-", or be the name of one of our files',
    );
  }
  const names = byType(
    readEntries(text).map((entry) => {
      const name = byPattern(entry.value ?? '', `${entry.kind} entry`, context);
      if (name instanceof Refusal) throw name;
      return name;
    }),
  );
  const first = names.dnsNames[0] ?? names.ips[0];
  if (!first) throw new InvalidValue('expected a list such as dns=host.example.com, ip=192.0.2.10');
  const attributes = attributesFor(context.policy.subject, context.pod.namespace);
  return { host, attributes, commonName: fitAttribute(first), ...names };
}

/** The reader of `names` would suggest entries that a host cannot have, so the form is checked here. */
function readEntries(text: string): NameEntry[] {
  if (/[\0\uFFFD]/.test(text)) throw new InvalidValue('the value is not UTF-8 text: save it as UTF-8');
  // No name or address holds a space, ";" or "#", so an inventory file's separators and comments are accepted.
  const live = text.replace(/#.*|^[^\S\r\n]*;.*/gm, '');
  const [unclear] = /(?<=[^\S\r\n]);[^\s;]+/.exec(live) ?? [];
  if (unclear)
    throw new InvalidValue(
      `${quote(unclear)} could be a comment or an entry: start a comment with "#", and separate entries with commas`,
    );
  const items = splitList(live.replace(/\s+/g, ' ').replace(/ ?= ?/g, '=').replace(/[ ;]/g, ','));
  for (const item of items) {
    if (!/^(?:dns|ip)=/i.test(item) || item.toLowerCase().includes(POD_PLACEHOLDER)) {
      throw new InvalidValue(`${quote(item)} is not dns=NAME or ip=ADDRESS`);
    }
  }
  return parseNameEntries(items.join());
}
