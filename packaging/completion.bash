# Bash completion for tgen-mpi. Commands, options and choices are read from its --help.
_tgen_mpi() {
    local program=$1 current=$2 previous=$3 commands command='' word words
    program=$(type -P -- "${program/#\~/$HOME}") || return
    # Bash splits --device=gpu into three words.
    if [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    elif [[ $current == = ]]; then
        current=''
    fi

    commands=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ -z $command && $word ]] && grep -qxF -- "$word" <<<"$commands"; then command=$word; fi
    done
    local options
    options=$("$program" ${command:+"$command"} --help |
        sed -En 's/^  (-., |    )(--[^ ]+).*/\2/p')

    if [[ $current == -* ]]; then
        words=$(cut -d= -f1 <<<"$options")
    elif [[ $previous == --job ]]; then
        local home
        home=$(dirname "$(readlink -f "$program")")
        words=$(find "$home/../share/tgen-mpi/jobs" "$home/../jobs" -maxdepth 1 -name '*.yaml' \
            -exec basename {} .yaml \; 2>/dev/null)
    elif [[ $previous == -* ]]; then
        words=$(awk -F= -v name="$previous" '$1 == name && /\|/ { print $2 }' <<<"$options" | tr '|' ' ')
    elif ((COMP_CWORD == 1)); then
        words=$commands
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _tgen_mpi tgen-mpi
