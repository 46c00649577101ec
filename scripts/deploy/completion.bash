# shellcheck shell=bash
# Completion for mvbox. Commands and options are read from its --help.

_mvbox_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$word")
}

# For a value or an operand that the help calls $2. Anything else is completed as a file.
_mvbox_value() {
    case "$1 $2" in
    "--image "* | "--from "* | "export NAME"* | "remove NAME")
        _mvbox_offer "$("$mvbox" image list 2>/dev/null | awk 'NR > 1 && $1 != "-" {print $1}')" ;;
    "kill "*) _mvbox_offer "$("$mvbox" ps 2>/dev/null | awk 'NR > 1 {print $1}')" ;;
    "show ID" | "report ID" | "verify [ID]")
        _mvbox_offer "last $("$mvbox" audit list 2>/dev/null | awk 'NR > 1 {print $1}')" ;;
    "--accel "*) _mvbox_offer "kvm emulated auto" ;;
    "--intent "*) _mvbox_offer "analyze fetch build any" ;;
    "--on-violation "*) _mvbox_offer "report stop" ;;
    "--keep-inputs "*) _mvbox_offer "never on-finding always" ;;
    "--verdict "*) _mvbox_offer "clean suspicious violation incomplete" ;;
    "key "*) _mvbox_offer "export rotate" ;;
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
    [[ $help != *"[RUN-OPTIONS]"* ]] || help+=$("$mvbox" run --help)

    if [[ $word == -* ]]; then
        _mvbox_offer "--help $(grep -oE -- '(^ +|\[)--[a-z-]+' <<<"$help" | tr -d '[ ')"
    elif [[ $previous == --* ]]; then
        _mvbox_value "$previous" VALUE
    elif [ "$previous" = "${path[-1]}" ]; then
        _mvbox_value "$previous" "$(sed -n "1s/.* $previous //p" <<<"$help")"
    fi
}

complete -o default -F _mvbox mvbox
