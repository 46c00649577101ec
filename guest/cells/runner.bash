# shellcheck shell=bash
# Runs cells in one shell, with the requests and parts that runner.py describes. The cells share
# this shell's names, so its own begin with mvbox_.

# Reads $1 bytes of a request into mvbox_text, without their NULs.
mvbox_read() {
    local LC_ALL=C left=$1 piece
    mvbox_text=
    while ((left > 0)); do
        IFS= read -r -d '' -n "$left" -u 3 piece || exit
        mvbox_text+=$piece
        left=$((left - ${#piece} - 1))
    done
}

# Sets mvbox_arguments, mvbox_variables and mvbox_text, the body.
mvbox_read_request() {
    local LC_ALL=C header=(0 0 0 0) strings=() i byte
    for ((i = 0; i < 16; i++)); do
        mvbox_read 1
        printf -v byte %d "'$mvbox_text"
        header[i / 4]=$((header[i / 4] | (byte & 255) << i % 4 * 8))
    done
    for ((i = 0; i < header[0] + header[1]; i++)); do
        IFS= read -r -d '' -u 3 'strings[i]' || exit
    done
    mvbox_arguments=("${strings[@]:0:header[0]}")
    mvbox_variables=("${strings[@]:header[0]}")
    mvbox_read "${header[3]}"
}

# Writes each number, which is below 256, as 32 bits.
mvbox_send() {
    local bytes
    printf -v bytes '\\x%02x\\x00\\x00\\x00' "$@"
    printf %b "$bytes" >&4
}

mvbox_end_cell() {
    local error=8 done=11 name=ExitStatus
    if (($1 != 0)); then
        mvbox_send "$error" $((${#name} + 1 + ${#1}))
        printf '%s\0%s' "$name" "$1" >&4
    fi
    mvbox_send "$done" 12 "$1" 0 0
}

# Exports the cell's variables, and puts the commands that undo this in mvbox_undo.
mvbox_export() {
    local variable name
    mvbox_undo=
    for variable in "${mvbox_variables[@]}"; do
        name=${variable%%=*}
        [[ $name =~ ^[A-Za-z_][A-Za-z_0-9]*$ ]] || continue
        mvbox_undo+="unset $name; $(declare -p "$name" 2>/dev/null)"$'\n'
        export "${variable?}"
    done
}

mvbox_read_request
[[ -d ${mvbox_arguments[1]} ]] || mkdir -p "${mvbox_arguments[1]}"
cd "${mvbox_arguments[1]}" || exit
shopt -s expand_aliases

# A "return" leaves only the innermost function, so an interrupt repeats it before each command, until
# the cell has been left.
# shellcheck disable=SC2016
mvbox_leave='if ((${#BASH_SOURCE[@]} > 1)); then return 130; else trap - DEBUG; fi'

# The inner loop catches a cell's stray "break". Each of "set -eux -o pipefail" lasts for one cell.
while :; do
    mvbox_read_request
    mvbox_export
    trap '[[ ${mvbox_status-0} ]] || { trap "$mvbox_leave" DEBUG; return 130; } 2>/dev/null' INT
    mvbox_status='' # while the cell runs
    # shellcheck disable=SC1091,SC2043
    for _ in once; do source /dev/fd/5 5<<<"$mvbox_text" 3<&- 4>&-; done
    { mvbox_status=$?; set +eux +o pipefail; } 2>/dev/null
    eval "$mvbox_undo"
    mvbox_end_cell "$mvbox_status"
done
