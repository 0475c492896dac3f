# shellcheck shell=bash
# Downloads Debian packages from any suite into a folder, leaving the system alone.
# Sourced by the fetch-* scripts.

QPROF_CACHE=${QPROF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/qprof}

# The archive that this machine's apt uses for Debian's main suite.
debian_mirror() {
    local mirror
    # shellcheck disable=SC2016 # apt expands these, not the shell
    mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
        awk '$1 == "bookworm" || $1 == "stable" || $1 == "oldstable" { print $2; exit }')
    if [ -z "$mirror" ]; then
        echo "No Debian 12 archive is among apt's sources; add one and run this again." >&2
        return 1
    fi
    echo "$mirror"
}

# debian_apt STATE ARCH ARGUMENT...: apt-get with all of its state under the folder STATE.
debian_apt() {
    local state=$1 arch=$2
    shift 2
    apt-get -qq -y -oDir::Etc::SourceList="$state/sources.list" \
        -oDir::Etc::SourceParts="$state/none" -oDir::Etc::PreferencesParts="$state/none" \
        -oDir::State::Lists="$state/lists" -oDir::Cache="$state/cache" \
        -oDir::State::status="$state/status" -oDir::State::extended_states="$state/extended" \
        -oAPT::Architecture="$arch" -oAPT::Architectures="$arch" -oAcquire::Languages=none \
        -oAcquire::Retries=3 -oAPT::Sandbox::User="$(id -un)" -oDebug::NoLocking=1 "$@"
}

# debian_open STATE ARCH SUITE...: makes STATE and reads the package lists of those suites.
debian_open() {
    local state=$1 arch=$2 mirror suite
    shift 2
    mirror=$(debian_mirror)
    mkdir -p "$state/none" "$state/lists/partial" "$state/cache/archives/partial"
    : >"$state/status"
    for suite in "$@"; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
    done >"$state/sources.list"
    debian_apt "$state" "$arch" update
}
