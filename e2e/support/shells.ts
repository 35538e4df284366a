/** Presses Tab in the real shells, with completion set up as the manual says. */
import type { Cluster } from './cluster.ts';
import { tools } from './run.ts';

export type Shell = 'bash' | 'zsh' | 'fish';

const BASH_COMPLETION = '/usr/share/bash-completion/bash_completion';
const SETUP = {
  bash: `eval "$(podtls completion bash)"; source ${BASH_COMPLETION}; eval "$(kubectl completion bash)"`,
  zsh: 'bindkey -e; autoload compinit; compinit -uD; source <(podtls completion zsh); source <(kubectl completion zsh)',
  fish: 'podtls completion fish | source; kubectl completion fish | source',
};
const LINE_START = '\u0001';

/** Each line as it stands after Tab at its end. Each must have one candidate. */
export async function afterTab(
  cluster: Cluster,
  shell: Shell,
  lines: string[],
  env: Record<string, string>,
): Promise<string[]> {
  await tools(shell, BASH_COMPLETION);
  if (shell === 'fish') {
    const script = `${SETUP.fish}; for line in $argv; echo (string replace -r '\\S*$' '' -- $line)(complete -C $line | cut -f1); end`;
    return (await cluster.exec(['fish', '--no-config', '-c', script, '--', ...lines], { env })).trimEnd().split('\n');
  }
  // In place of running the completed line, the shell prints it.
  const input = [SETUP[shell], ...lines.map((line) => `${line}\t${LINE_START}echo $((6 * 7)): `), 'exit\n'].join('\n');
  const program = shell === 'bash' ? 'bash --norc -i' : 'zsh -f -i';
  const screen = await cluster.exec(['script', '-qec', program, '/dev/null'], {
    input,
    env: { ...env, TERM: 'xterm' },
    timeout: 120_000,
  });
  return [...screen.matchAll(/42: (.*?)\r/g)].map(([, line = '']) => line);
}
