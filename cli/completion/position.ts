/** Finds what the last word of an unfinished command line stands for. Commander parses only finished ones. */
import type { Argument, Command, Option } from 'commander';

export interface Position {
  /** The innermost command so far. */
  command: Command;
  /** The values of the flags so far, by the names that Commander gives them. */
  flags: Record<string, string>;
  /** What has been typed of the word. For `--flag=value`, that is the value. */
  typed: string;
  /** The flag or the argument that the word is a value of. */
  slot?: Option | Argument;
}

export function positionOf(program: Command, words: string[]): Position {
  let command = program;
  let operands = 0;
  let pending: Option | undefined;
  const flags: Position['flags'] = {};
  for (const word of words.slice(0, -1)) {
    if (pending) {
      flags[pending.attributeName()] = word;
      pending = undefined;
    } else if (word.startsWith('-')) {
      const [option, value] = readFlag(command, word);
      if (option && value !== undefined) flags[option.attributeName()] = value;
      else pending = option;
    } else {
      const inner = command.commands.find((each) => each.name() === word);
      if (inner) command = inner;
      else operands++;
    }
  }

  const last = words.at(-1) ?? '';
  if (pending) return { command, flags, typed: last, slot: pending };
  if (!last.startsWith('-')) return { command, flags, typed: last, slot: command.registeredArguments[operands] };
  const [option, value] = last.startsWith('--') ? readFlag(command, last) : [];
  return option && value !== undefined
    ? { command, flags, typed: value, slot: option }
    : { command, flags, typed: last };
}

/** The command's own flags, and those of the commands above it. */
export function optionsOf(command: Command): Option[] {
  const help = command.createHelp();
  return [...help.visibleOptions(command), ...help.visibleGlobalOptions(command)];
}

/** For a flag that takes a value: the flag, and the value if the same word holds it. */
function readFlag(command: Command, word: string): [Option?, string?] {
  const [, name, value] = /^(--[^=]+)(?:=(.*))?$/s.exec(word) ?? /^(-[^-])=?(.+)?$/s.exec(word) ?? [];
  const option = optionsOf(command).find(
    ({ long, short, required }) => required && name && [long, short].includes(name),
  );
  return [option, value];
}
