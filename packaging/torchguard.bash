# shellcheck shell=bash
# Bash completion. Commands, options and formats come from the tool's own --help.
_torchguard() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices="" help
  local before=("${COMP_WORDS[@]:1:COMP_CWORD-1}") depth=1
  COMPREPLY=()
  [[ " ${before[*]} " == *" -- "* ]] && return # the rest is another program's
  [[ ${before[0]:-} == policy ]] && depth=2
  help=$("${COMP_WORDS[0]}" "${before[@]:0:depth}" --help 2>/dev/null)
  if [[ $word == -* ]]; then
    choices=$(sed -nE 's/^  (--[a-z-]+).*/\1/p' <<<"$help")
  elif [[ $previous == --format ]]; then
    choices=$(tr '\n' ' ' <<<"$help" | sed -n 's/.*--format FORMAT *One of:\([^(]*\).*/\1/p' | tr -d ,)
  elif [[ ${before[*]} == "" || ${before[*]} == help ]]; then
    choices="help $("${COMP_WORDS[0]}" --help | sed -nE '/^Examples/q; s/^  ([a-z]+) .*/\1/p' | sort -u)"
  elif [[ ${before[*]} == policy ]]; then
    choices=$(sed -nE 's/^  policy ([a-z]+) .*/\1/p' <<<"$help")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _torchguard torchguard
