/** The command line: each command's flags, help and wiring. */

import type { Readable } from 'node:stream';
import { Argument, Command, Option } from 'commander';
import { stringify } from 'yaml';
import { description, version } from '../package.json';
import { FORMATS } from '../shared/contract/sidecar-config.ts';
import { systemClock as clock } from '../shared/process/clock.ts';
import { DEFAULT_INJECTION } from '../webhook/default-settings.ts';
import { Client, type Connection } from './cluster/client.ts';
import type { ClusterFlags } from './cluster/kubeconfig.ts';
import { chooseTarget, parseTarget, type Target } from './cluster/targets.ts';
import { complete } from './completion/complete.ts';
import { COMPLETE_COMMAND, SCRIPTS } from './completion/scripts.ts';
import { explainGroup, explainPod } from './explain/explain.ts';
import { printReport } from './explain/print.ts';
import { printGroup } from './explain/print-group.ts';
import { type ExportFlags, exportBundle } from './export.ts';
import {
  addFileFlags,
  addGlobalFlags,
  checked,
  durationFlag,
  nameOf,
  outputFlag,
  podtlsNamespaceFlag,
  repeated,
  selectorFlag,
} from './flags.ts';
import { type InjectFlags, injectFiles } from './inject.ts';
import { type ListFlags, listCredentials, type Screen } from './list/list.ts';
import { type FileFlags, readFiles } from './manifests/files.ts';
import { EXIT, Failure, type Outcome } from './outcome.ts';
import { type PresetFlags, readPresetsFlag } from './presets-file.ts';
import { type RenewFlags, remarksOn, renew } from './renew/renew.ts';
import { printRotation } from './rotate/print.ts';
import { classCa, servingCa } from './rotate/rotatable-ca.ts';
import type { RotateFlags } from './rotate/rotate.ts';
import { rotate } from './rotate/rotate.ts';
import { printStatus } from './status/print.ts';
import { readStatus } from './status/report.ts';
import { oneLine } from './text.ts';

export interface Host extends Screen {
  /** How the user called us: `podtls` or `kubectl podtls`. */
  name: string;
  connect(flags: ClusterFlags): Connection;
  contexts(flags: ClusterFlags): string[];
  chartDirectory: string;
  stdin(): Readable;
  /** Whether standard output is a terminal. */
  isTerminal?: boolean;
  say(line: string): void;
  /** From this call on, an interrupt aborts the signal and no longer ends the process. */
  interruption(): AbortSignal;
  finish(outcome: Outcome): void;
}

interface ReportFlags extends ClusterFlags {
  namespace?: string;
  podtlsNamespace?: string;
  output: 'text' | 'json' | 'yaml';
}

const className = nameOf(/^credentialclass(es)?(\.podtls\.io)?$/i);

const TARGET_HELP = "a pod's name, or a workload as in deploy/NAME, sts/NAME, ds/NAME or job/NAME";

const EXIT_CODES = `
Exit codes:
  0  all is well
  1  the answer is no: a refused manifest, a pod without its certificate, an unhealthy installation
  2  a wrong flag, or a file or kubeconfig that cannot be read
  3  the cluster cannot be reached, refuses you, or has no such object
  4  a bug in podtls`;

export function createProgram(host: Host): Command {
  const program = new Command(host.name)
    .description(description)
    .version(version)
    .exitOverride()
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: (text, write) => write(`${oneLine(text)} (see --help)\n`) })
    .addHelpText('afterAll', EXIT_CODES);
  addGlobalFlags(program);
  for (const add of [addList, addExplain, addRenew, addInject, addStatus, addCa, addDemo, addCompletion])
    add(program, host);
  program
    .command('chart')
    .description('print the path of the Helm chart that came with this command')
    .addHelpText(
      'after',
      examples('helm install podtls "$(podtls chart)" -n podtls --create-namespace --set image.repository=…'),
    )
    .action(() => host.say(host.chartDirectory));
  program
    .command('version')
    .description('print the version')
    .addHelpText('after', examples('podtls version'))
    .action(() => host.say(version));
  return program;
}

function addList(program: Command, host: Host): void {
  program
    .command('list')
    .description("list each pod's credentials, with their expiry, what the app holds, and their health")
    .option('-A, --all-namespaces', 'look at the pods of every namespace')
    .addOption(selectorFlag())
    .option('--class <name>', 'only the credentials of this CredentialClass', className)
    .option('--unhealthy', 'only those that have failed, or will unless a person acts')
    .addOption(
      durationFlag(
        '--expiring-within <duration>',
        'only those whose certificate, in the files or in the app, expires by then',
      ),
    )
    .addOption(outputFlag('text', 'wide'))
    .addHelpText(
      'after',
      examples(
        'podtls list -n shop',
        'podtls list -A --unhealthy -o wide',
        'podtls list -A --class default --expiring-within 2h -o json',
      ),
    )
    .action(async (_options, command: Command) => {
      const flags = command.optsWithGlobals<ClusterFlags & ListFlags>();
      host.finish(await listCredentials(connect(flags, host), flags, host, clock));
    });
}

function addExplain(program: Command, host: Host): void {
  program
    .command('explain')
    .description('say why a pod has, lacks or is waiting for its certificate, or why a workload has no pods')
    .argument('[target]', TARGET_HELP, checked(parseTarget))
    .addOption(selectorFlag())
    .addOption(outputFlag('text'))
    .addOption(podtlsNamespaceFlag())
    .addHelpText(
      'after',
      examples('podtls explain web-0 -n shop', 'podtls explain deploy/web', 'podtls explain -l app=web -o json'),
    )
    .action(async (named: Target | undefined, _options, command: Command) => {
      const flags = command.optsWithGlobals<ReportFlags & { selector?: string }>();
      const target = chooseTarget(named, flags.selector);
      const client = connect(flags, host);
      if ('pod' in target) {
        const report = await explainPod(client, target.pod, flags, clock);
        return host.finish(answer(report, printReport, flags, report.problems.length === 0));
      }
      const report = await explainGroup(client, target, flags, clock);
      host.finish(
        answer(
          report,
          printGroup,
          flags,
          [report, ...report.pods].every(({ problems }) => problems.length === 0),
        ),
      );
    });
}

function addRenew(program: Command, host: Host): void {
  program
    .command('renew')
    .description('give pods new keys and certificates now')
    .argument('[target]', TARGET_HELP, checked(parseTarget))
    .addOption(selectorFlag())
    .option('--wait', 'print each step, and succeed only if the app has the new certificate')
    .addOption(durationFlag('--timeout <duration>', 'how long --wait waits').default(180, '3m'))
    .addOption(outputFlag('text'))
    .addHelpText(
      'after',
      examples(
        'podtls renew web-0 -n shop',
        'podtls renew deploy/web --wait',
        'podtls renew -l app=web --wait -o json',
      ),
    )
    .action(async (named: Target | undefined, _options, command: Command) => {
      const flags = command.optsWithGlobals<ReportFlags & RenewFlags & { selector?: string }>();
      const target = chooseTarget(named, flags.selector);
      if (!flags.wait && command.getOptionValueSource('timeout') === 'cli')
        throw new Failure(EXIT.usage, '--timeout has no effect by itself: add --wait');
      const say = flags.output === 'text' ? host.say : () => {};
      const report = await renew({ client: connect(flags, host), clock, say }, target, flags);
      const remarks = remarksOn(report.items);
      host.finish({ ...answer(report, () => '', flags, remarks.errors.length === 0), ...remarks });
    });
}

function addCompletion(program: Command, host: Host): void {
  program
    .command('completion')
    .description('print the script that makes a shell complete commands, flags, pods, classes and namespaces')
    .addArgument(new Argument('<shell>', 'your shell').choices(Object.keys(SCRIPTS)))
    .addHelpText(
      'after',
      examples(
        'eval "$(podtls completion bash)"    # in ~/.bashrc',
        'source <(podtls completion zsh)     # in ~/.zshrc, after compinit',
        'podtls completion fish > ~/.config/fish/completions/podtls.fish',
      ),
    )
    .action((shell: keyof typeof SCRIPTS) => host.finish({ exitCode: EXIT.ok, stdout: SCRIPTS[shell] }));
  program
    .command(COMPLETE_COMMAND, { hidden: true })
    .argument('[words...]')
    .action(async (words: string[]) =>
      host.finish({ exitCode: EXIT.ok, stdout: await complete(program, words, host, clock) }),
    );
}

function addInject(program: Command, host: Host): void {
  addFileFlags(program.command('inject'), true)
    .description('print manifests as the webhook would change them; needs no cluster')
    .addOption(outputFlag('yaml'))
    .option('--image <image>', "the sidecar's image", DEFAULT_INJECTION.image)
    .addOption(podtlsNamespaceFlag("podtls's own namespace").default(DEFAULT_INJECTION.namespace))
    .option('--warnings-as-errors', 'also fail on annotations that have no effect')
    .addHelpText(
      'after',
      examples(
        'podtls inject -f app.yaml',
        'helm get values podtls -n podtls | podtls inject -f app.yaml --presets -',
        'helm template ./app | podtls inject -f - --warnings-as-errors > /dev/null',
      ),
    )
    .action(async (_options, command: Command) => {
      const flags = command.optsWithGlobals<InjectFlags & FileFlags & PresetFlags>();
      const presets = await readPresetsFlag(flags, host.stdin);
      host.finish(injectFiles(await readFiles(flags, host.stdin), flags, presets));
    });
}

function addStatus(program: Command, host: Host): void {
  program
    .command('status')
    .description('show components, classes, CAs, waiting pods, and annotated pods without a sidecar')
    .option('-A, --all-namespaces', 'look at the pods of every namespace, as without -n')
    .addOption(outputFlag('text'))
    .addOption(podtlsNamespaceFlag())
    .addHelpText('after', examples('podtls status', 'podtls status -n shop -o json'))
    .action(async (_options, command: Command) => {
      const flags = command.optsWithGlobals<ReportFlags & { allNamespaces?: boolean }>();
      const namespace = flags.allNamespaces ? undefined : flags.namespace;
      const status = await readStatus(connect(flags, host), { ...flags, namespace }, clock.now());
      host.finish(answer(status, printStatus, flags, status.healthy));
    });
}

function addCa(program: Command, host: Host): void {
  const ca = program.command('ca').description("print a class's trust bundle, or rotate a CA that podtls keeps");
  addExport(ca, host);
  addRotate(ca, host);
}

function addExport(ca: Command, host: Host): void {
  ca.command('export')
    .description("print a class's trust bundle, for clients outside the cluster; reads no Secret")
    .argument('<class>', 'a CredentialClass', className)
    .addOption(new Option('--format <format>', 'pkcs12 is a Java truststore').choices(FORMATS).default('pem'))
    .option('--password-file <path>', "holds the truststore's password (default: changeit)")
    .addOption(podtlsNamespaceFlag())
    .addHelpText(
      'after',
      examples('podtls ca export default > ca.crt', 'podtls ca export default --format pkcs12 > truststore.p12'),
    )
    .action(async (name: string, _options, command: Command) => {
      const flags = command.optsWithGlobals<ClusterFlags & ExportFlags>();
      if (flags.format === 'pkcs12' && host.isTerminal)
        throw new Failure(EXIT.usage, 'PKCS#12 is binary: send it to a file with > truststore.p12');
      host.finish(await exportBundle(connect(flags, host), name, flags));
    });
}

function addRotate(ca: Command, host: Host): void {
  ca.command('rotate')
    .description('start a staged rotation of a CA, or drop a compromised root at once')
    .argument('[class]', 'a CredentialClass with a managedCA', className)
    .option('--serving', "podtls's own serving CA, in place of a class")
    .option(
      '--distrust <root>',
      'drop this root now, which breaks connections for a moment: an ID from "status", or "all"',
      repeated,
    )
    .option('--force', 'stop waiting for pods that are not known to trust the new root, which may break them')
    .option('--dry-run', 'say which pods would hold the rotation up, and change nothing')
    .addOption(durationFlag('--timeout <duration>', 'how long to wait for the issuer').default(30, '30s'))
    .addOption(outputFlag('text'))
    .addOption(podtlsNamespaceFlag())
    .addHelpText(
      'after',
      examples(
        'podtls ca rotate default --dry-run',
        'podtls ca rotate default',
        'podtls ca rotate default --distrust ROOT-ID',
        'podtls ca rotate --serving',
      ),
    )
    .action(async (name: string | undefined, _options, command: Command) => {
      const flags = command.optsWithGlobals<ReportFlags & RotateFlags & { serving?: boolean }>();
      if (Boolean(name) === Boolean(flags.serving)) throw new Failure(EXIT.usage, 'name one CA: a class, or --serving');
      const client = connect(flags, host);
      const rotatable = name ? classCa(client, name) : await servingCa(client, flags.podtlsNamespace);
      host.finish(answer(await rotate(client, rotatable, flags, clock), printRotation, flags, true));
    });
}

function addDemo(program: Command, host: Host): void {
  addFileFlags(program.command('demo'), false)
    .description('run podtls on loopback, with no cluster; with -f, show what your pods would get')
    .addHelpText('after', examples('podtls demo', 'podtls demo -f app.yaml -f class.yaml'))
    .action(async (_options, command: Command) => {
      const flags = command.optsWithGlobals<Partial<FileFlags> & PresetFlags & { namespace?: string }>();
      const { filename, recursive, namespace = 'default' } = flags;
      if (flags.presets && !filename)
        throw new Failure(EXIT.usage, '--presets needs -f, with the manifests that name them');
      const presets = await readPresetsFlag(flags, host.stdin);
      const files = filename && (await readFiles({ filename, recursive }, host.stdin));
      // Loaded late, since no other command needs the servers.
      const [{ runDemo }, { preview }] = await Promise.all([import('./demo/demo.ts'), import('./demo/preview.ts')]);
      const signal = host.interruption();
      host.finish(await (files ? preview(files, namespace, host.say, signal, presets) : runDemo(host.say, signal)));
    });
}

function connect(flags: ClusterFlags, host: Host): Client {
  return new Client(host.connect(flags));
}

function answer<T>(
  report: T,
  print: (report: T, now: number) => string,
  { output }: ReportFlags,
  isGood: boolean,
): Outcome {
  const formats = {
    text: () => print(report, clock.now()),
    json: () => `${JSON.stringify(report, undefined, 2)}\n`,
    yaml: () => stringify(report, { aliasDuplicateObjects: false, lineWidth: 0 }),
  };
  return { exitCode: isGood ? EXIT.ok : EXIT.problem, stdout: formats[output]() };
}

function examples(...commands: string[]): string {
  return ['\nExamples:', ...commands].join('\n  ');
}
