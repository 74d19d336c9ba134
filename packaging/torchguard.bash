# shellcheck shell=bash
# Bash completion. Options and formats come from the tool's own --help.
_torchguard() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices=""
  local command=("${COMP_WORDS[1]}")
  [[ ${command[0]} == policy ]] && command+=("${COMP_WORDS[2]:-}")
  if ((COMP_CWORD == 1)); then
    choices="run env doctor explain libs symbols why diff check timeline policy --help --version"
  elif [[ $previous == policy ]] && ((COMP_CWORD == 2)); then
    choices="check show init"
  elif [[ $previous == --format ]]; then
    choices=$("${COMP_WORDS[0]}" "${command[@]}" --help 2>/dev/null | sed -n 's/.*--format.*{\(.*\)}.*/\1/p' | tr , ' ')
  elif [[ $word == -* ]]; then
    choices=$("${COMP_WORDS[0]}" "${command[@]}" --help 2>/dev/null | grep -oE -- '--[a-z]+')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _torchguard torchguard
