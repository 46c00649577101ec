# shellcheck shell=bash
# Shared by the build scripts: messages, and a cache of slow results outside the checkout.

BUILD_CACHE=${MVBOX_BUILD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mvbox-build}
# What is being built for. scripts/arch.mk exports MVBOX_ARCH, and CROSS_COMPILE
# if that is not this host's architecture.
MVBOX_ARCH=${MVBOX_ARCH:-$([ "$(uname -m)" = aarch64 ] && echo arm64 || echo x86)}
DEBIAN_ARCH=${MVBOX_ARCH/x86/amd64}
# In a cross build, the folder of that architecture's libraries; otherwise empty.
SYSROOT=${MVBOX_SYSROOT:+$(realpath -m "$MVBOX_SYSROOT")}

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "${0##*/}: $*"
    exit 1
}

# Prints a short digest of standard input.
digest() {
    sha256sum | cut -c1-16
}

# report_progress LABEL ENTRY [PROGRESS]: prints a line every MVBOX_PROGRESS_SECONDS, for as long as
# this script lives.
report_progress() {
    local start=$SECONDS last=$SECONDS reached
    while sleep 1 && kill -0 $$ 2>/dev/null; do
        ((SECONDS - last >= ${MVBOX_PROGRESS_SECONDS:-20})) || continue
        last=$SECONDS
        reached=$("${3:-true}" "$2.log" "$2.new" 2>/dev/null) || true
        say "  ...     $1: ${reached:+$reached, after }$((SECONDS - start)) s"
    done
}

# cached LABEL KEY FUNCTION [PROGRESS]: makes sure that the folder $BUILD_CACHE/KEY exists. If it
# does not, FUNCTION is called with a folder to fill and a scratch folder. Its output is shown only
# if it fails. Meanwhile PROGRESS is given that output's file and the folder, and says how far it is.
cached() {
    local label=$1 entry=$BUILD_CACHE/$2 build=$3 lock pulse status
    mkdir -p "$BUILD_CACHE"
    exec {lock}>"$entry.lock"
    flock "$lock"
    if [ ! -d "$entry" ]; then
        say "  BUILD   $label (once; kept in $BUILD_CACHE)"
        rm -rf --one-file-system "$entry.new" "$entry.work"
        mkdir "$entry.new" "$entry.work"
        report_progress "$label" "$entry" "${4:-}" {lock}>&- &
        pulse=$!
        # A subshell in the background keeps errexit, which "||" would switch off.
        ("$build" "$entry.new" "$entry.work") >"$entry.log" 2>&1 &
        wait $! && status=0 || status=$?
        kill "$pulse"
        rm -rf --one-file-system "$entry.work"
        if [ "$status" -ne 0 ]; then
            tail -n 30 "$entry.log" >&2
            die "building $label failed; the whole log is $entry.log"
        fi
        mv "$entry.new" "$entry"
        rm "$entry.log"
    fi
    exec {lock}>&-
}

# Copies a cached file to its place in the build, so that a reader sees all or none of it.
publish() {
    mkdir -p "$(dirname "$2")"
    cp --reflink=auto "$1" "$2.new"
    chmod 644 "$2.new"
    mv "$2.new" "$2"
}

# dpkg-query, for the packages that the programs are linked with.
target_query() {
    dpkg-query ${SYSROOT:+--admindir="$SYSROOT/dpkg"} "$@"
}

# Has apt in this script fetch the packages of the architecture that is being built for. For another
# than this host's, apt keeps lists of its own in the cache, and so needs no root.
use_target_apt() {
    [ -n "${CROSS_COMPILE:-}" ] || return 0
    local state=$BUILD_CACHE/apt-$DEBIAN_ARCH
    mkdir -p "$state/lists/partial"
    cat >"$state/apt.conf" <<END
APT::Architecture "$DEBIAN_ARCH";
APT::Architectures { "$DEBIAN_ARCH"; };
APT::Sandbox::User "$(id -un)";
Debug::NoLocking "true";
Dir::Cache "$state";
Dir::State "$state";
Dir::State::status "/dev/null";
END
    export APT_CONFIG=$state/apt.conf
    if [ -z "$(find "$state" -name updated -mtime -1)" ]; then
        flock "$state" apt-get update -qq >&2 && touch "$state/updated"
    fi
}
