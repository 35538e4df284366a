/** The flags that several commands share, spelt as kubectl spells them. */
import { type Command, InvalidArgumentError, Option } from 'commander';
import { objectName } from '../shared/annotations/values.ts';
import { parseDuration } from '../shared/values/duration.ts';
import { messageOf } from '../shared/values/errors.ts';
import { parseSelector } from './cluster/targets.ts';

/** Lets one of our readers check an argument. kubectl also takes `-n=NAME`. */
export function checked<T>(read: (text: string) => T): (text: string) => T {
  return (text) => {
    try {
      return read(text.replace(/^=/, ''));
    } catch (error) {
      throw new InvalidArgumentError(messageOf(error));
    }
  };
}

export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text.replace(/^=/, '')];
}

/** `NAME`, or `KIND/NAME` as `kubectl get -o name` prints it. */
export function nameOf(kind: RegExp): (text: string) => string {
  return checked((text) => {
    const [name = '', prefix] = text.split(/\/(?=[^/]*$)/).reverse();
    if (prefix !== undefined && !kind.test(prefix)) throw new Error(`expected a name, without "${prefix}/"`);
    return objectName(name);
  });
}

function namespaceFlag(help: string): Option {
  return new Option('-n, --namespace <name>', help).argParser(checked(objectName));
}

export function selectorFlag(): Option {
  return new Option('-l, --selector <selector>', 'the pods with these labels, as in kubectl').argParser(
    checked(parseSelector),
  );
}

export function durationFlag(flags: string, help: string): Option {
  return new Option(flags, help).argParser(checked(parseDuration));
}

export function outputFlag(usual: 'text' | 'yaml', ...others: string[]): Option {
  const formats = [...new Set([usual, ...others, 'json', 'yaml'])];
  const read = (text: string): string => {
    if (!formats.includes(text)) throw new Error(`expected one of ${formats.join(', ')}`);
    return text;
  };
  return new Option('-o, --output <format>', 'the form of the answer')
    .choices(formats)
    .default(usual)
    .argParser(checked(read));
}

export function podtlsNamespaceFlag(
  help = "podtls's own namespace, if you may not read the webhook's registration",
): Option {
  return new Option('--podtls-namespace <name>', help).argParser(checked(objectName));
}

export function addFileFlags(command: Command, mandatory: boolean): Command {
  const help = 'YAML or JSON: a file, a folder, or - for standard input; may be repeated';
  return command
    .addOption(new Option('-f, --filename <path>', help).argParser(repeated).makeOptionMandatory(mandatory))
    .option('-R, --recursive', 'also read the subfolders of a folder')
    .option('--presets <path>', 'a file of Helm values, or - for standard input, whose presets the manifests may name');
}

/** On the top command, so that they may stand before or after the subcommand. */
export function addGlobalFlags(program: Command): Command {
  return program
    .addOption(namespaceFlag('the namespace (default: the context\'s; for status, all; for files, "default")'))
    .option('--context <name>', 'the kubeconfig context to use')
    .option('--kubeconfig <path>', 'the kubeconfig file (default: $KUBECONFIG, or ~/.kube/config)')
    .option('--as <user>', 'the user to impersonate');
}
