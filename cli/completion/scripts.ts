/**
 * The shells' part of completion. Each script passes the typed words to the command, without evaluating them. The
 * answer has a candidate on each line, with a tab before its description, and then a colon and a Directive.
 */

export const COMPLETE_COMMAND = '__complete';

/** The numbers are Cobra's, since kubectl reads the same answer from a plug-in. */
export const DIRECTIVES = { files: 0, words: 4, prefixes: 6 } as const;
export type Directive = keyof typeof DIRECTIVES;

const BASH = `# podtls's completion for bash
_podtls() {
  # COMP_WORDS is split at = and :, so the words come from the line itself.
  local typed=\${COMP_LINE:0:COMP_POINT} words line
  read -ra words <<<"$typed"
  [[ $typed == *[[:space:]] ]] && words+=('')
  local value=\${words[\${#words[@]} - 1]}
  [[ $value == --*=* ]] && value=\${value#*=}
  # Bash replaces only $2, the part after the last = or :.
  local kept=\${value%"$2"}
  COMPREPLY=()
  while IFS=$'\\t' read -r line _; do
    case $line in
      :${DIRECTIVES.files}) ;;
      :${DIRECTIVES.words}) compopt +o default 2>/dev/null ;;
      :${DIRECTIVES.prefixes}) compopt +o default -o nospace 2>/dev/null ;;
      *) printf -v line %q "\${line#"$kept"}" && COMPREPLY+=("$line") ;;
    esac
  done < <(podtls ${COMPLETE_COMMAND} -- "\${words[@]:1}" 2>/dev/null </dev/null)
  return 0
}
complete -o default -F _podtls podtls
`;

const ZSH = `#compdef podtls
_podtls() {
  local -a lines candidates
  local line
  lines=("\${(@f)$(podtls ${COMPLETE_COMMAND} -- "\${(@Q)words[2,CURRENT-1]}" "\${(Q)PREFIX}" 2>/dev/null </dev/null)}")
  for line in "\${(@)lines[1,-2]}"; do
    candidates+=("\${\${line//:/\\\\:}/$'\\t'/:}")
  done
  compset -P '--[^=]#='
  case $lines[-1] in
    :${DIRECTIVES.files}) _files ;;
    :${DIRECTIVES.prefixes}) _describe podtls candidates -S '' ;;
    *) _describe podtls candidates ;;
  esac
}
# As a file in $fpath, this script is itself the function.
if [[ $funcstack[1] == _podtls ]]; then _podtls "$@"; else compdef _podtls podtls; fi
`;

const FISH = `# podtls's completion for fish
function __podtls_complete
    set -l words (commandline -opc)
    set -e words[1]
    set -l typed (commandline -ct)
    set -l flag (string match -r -- '^--[^=]*=' "$typed")
    set -l lines (podtls ${COMPLETE_COMMAND} -- $words "$typed" 2>/dev/null </dev/null)
    set -q lines[1]; or return
    set -l directive $lines[-1]
    set -e lines[-1]
    if test "$directive" = :${DIRECTIVES.files}
        set lines (__fish_complete_path (string replace -r -- '^--[^=]*=' '' "$typed"))
    end
    for line in $lines
        printf '%s%s\\n' "$flag" $line
    end
end
complete -c podtls -e
complete -c podtls -f -a '(__podtls_complete)'
`;

export const SCRIPTS = { bash: BASH, zsh: ZSH, fish: FISH };
