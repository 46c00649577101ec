# shellcheck shell=bash
# Completion for mvbox. Commands and options are read from its --help.

_mvbox_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$word")
}

# Completes the value or operand that the line of help $1 describes. The line begins with the word
# that stands for it, and may list its choices as [a|b]. Anything else is completed as a file.
_mvbox_value() {
    local choices='\[([a-z-]+(\|[a-z-]+)*)\]'
    if [[ $1 =~ $choices ]]; then
        _mvbox_offer "${BASH_REMATCH[1]//|/ }"
        return
    fi
    case ${1%% *} in
    *IMAGE)
        _mvbox_offer "$("$mvbox" image list 2>/dev/null | awk 'NR > 1 && $1 != "-" {print $1}')" ;;
    *SANDBOX*) _mvbox_offer "$("$mvbox" ps 2>/dev/null | awk 'NR > 1 {print $1}')" ;;
    ID | "[ID"*)
        _mvbox_offer "last $("$mvbox" audit list 2>/dev/null | awk 'NR > 1 {print $1}')" ;;
    esac
}

_mvbox() {
    local mvbox=${1/#\~/$HOME} word=$2 previous=$3 path=("${COMP_WORDS[1]}") help actions
    COMPREPLY=()
    # Bash splits --option=value into three words.
    [ "$previous" != = ] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " != *" -- "* ]] || return 0
    if [ "$COMP_CWORD" -eq 1 ]; then
        _mvbox_offer "--help --version $("$mvbox" --help | awk '/^  [a-z]/ {print $1}')"
        return
    fi

    help=$("$mvbox" "${path[@]}" --help 2>/dev/null)
    actions=$(awk '/^mvbox / {print $3}' <<<"$help")
    if [ -n "$actions" ] && [ "$COMP_CWORD" -eq 2 ]; then
        _mvbox_offer "$actions"
        return
    elif [ -n "$actions" ]; then
        path+=("${COMP_WORDS[2]}")
        help=$("$mvbox" "${path[@]}" --help 2>/dev/null)
    fi
    [[ $help != *"[RUN-OPTIONS]"* ]] || help+=$'\n'$("$mvbox" run --help)

    if [[ $word == -* ]]; then
        _mvbox_offer "$(grep -oE -- '^  --[a-z-]+' <<<"$help" | sort -u)"
    elif [[ $previous == -* ]]; then
        _mvbox_value "$(awk -F '  +' -v flag="$previous" '{ count = split($2, words, /,? /) }
            words[1] == flag || words[2] == flag { print words[count], $3; exit }' <<<"$help")"
    elif [ "$previous" = "${path[-1]}" ]; then
        _mvbox_value "$(sed -nE '1s/^Usage: [a-z ]+(\[OPTIONS\] )?//p' <<<"$help")"
    fi
}

complete -o default -F _mvbox mvbox
