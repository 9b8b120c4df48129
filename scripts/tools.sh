# shellcheck shell=bash
# Fetches the programs that goalpost and its tests use, through the package managers this machine already has.
# Nothing is installed system-wide (except by Homebrew), and nothing needs root.

: "${root:?}" "${tools:?}" "${cache:?}"

OPENCODE_VERSION=1.19.5
CODEX_VERSION=0.177.4
SCHEMATHESIS_VERSION=4.32.5
RUFF_VERSION=0.17.8
MYPY_VERSION=2.5.0
MLFLOW_VERSION=3.19.0

# Fetches each named tool that is missing.
need() {
    local tool
    mkdir -p "$tools/bin"
    for tool in "$@"; do
        declare -F "fetch_$tool" >/dev/null || die "no tool is called $tool; there are: $(tool_names)"
        "fetch_$tool"
    done
}

tool_names() { declare -F | sed -n 's/^declare -f fetch_//p' | xargs; }

# Runs apt-get or apt-cache with package lists of our own for one release (or "own", for this system's).
private_apt() {
    local program=$1 lists=$tools/apt/$2
    shift 2
    "$program" -qq -o "Dir::Etc::SourceList=$lists/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o "Dir::State::Lists=$lists/lists" -o "Dir::Cache=$lists/cache" -o "APT::Sandbox::User=$(id -un)" \
        -o Acquire::Languages=none -o Acquire::Retries=3 -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false "$@"
}

# Reads a release's package lists from the mirror that apt already uses.
read_release() {
    local lists=$tools/apt/$1 release=$1 own distribution mirror components=main
    [[ ! -e $lists/read || -n $(find "$lists/read" -mmin +60) ]] || return 0
    # shellcheck source=/dev/null
    read -r own distribution < <(. /etc/os-release && echo "${UBUNTU_CODENAME:-$VERSION_CODENAME} $ID")
    [[ $release != own ]] || release=$own
    [[ $distribution == debian ]] || components="main universe"
    # shellcheck disable=SC2016 # apt's own placeholders
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $own" "Component: main" | sed -n 1p)
    [[ -n $mirror ]] || die "apt has no source for $own"
    mkdir -p "$lists/lists/partial" "$lists/cache/archives/partial"
    echo "deb [signed-by=$(echo /usr/share/keyrings/*-archive-keyring.gpg | tr ' ' ,)] $mirror $release $components" \
        >"$lists/sources.list"
    private_apt apt-get "$1" update --error-on=any >&2
    touch "$lists/read"
}

# unpack_debs RELEASE FOLDER PACKAGE...
unpack_debs() {
    local release=$1 folder=$2 downloads deb
    shift 2
    read_release "$release"
    downloads=$(mktemp -d "$tools/apt/debs.XXXXXX")
    (cd "$downloads" && private_apt apt-get "$release" download "$@" >&2)
    mkdir -p "$folder"
    for deb in "$downloads"/*.deb; do dpkg-deb -x "$deb" "$folder"; done
    rm -r "$downloads"
}

# launcher PATH PROGRAM FOLDER: a script that runs a program with the libraries unpacked in a folder.
launcher() {
    mkdir -p "$(dirname "$1")"
    printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "$3/usr/lib/$(uname -m)-linux-gnu" "$2" >"$1"
    chmod 755 "$1"
}

# unpack_with_libraries FOLDER PACKAGE: the package, and those of its libraries that the system lacks.
unpack_with_libraries() {
    local libraries
    read_release own
    libraries=$(private_apt apt-get own -q=1 --simulate --no-install-recommends install "$2" |
        awk '$1 == "Inst" && $2 ~ /^lib/ && $2 !~ /^lib(c6|c-|llvm|z3)|-perl$/ { print $2 }')
    # shellcheck disable=SC2086 # one package per word
    unpack_debs own "$1" "$2" $libraries
}

# from_system PROGRAM PACKAGE
from_system() {
    have "$1" && return
    step "fetching $2"
    if have apt-get; then
        unpack_with_libraries "$tools/$2" "$2"
        launcher "$tools/bin/$1" "$tools/$2/usr/bin/$1" "$tools/$2"
    elif have brew; then
        brew install "$2" >&2
    else
        die "install $2 with your package manager, then try again"
    fi
}

# from_npm PROGRAM PACKAGE VERSION NATIVE: NATIVE is the program's path inside the package for this platform.
from_npm() {
    local folder=$tools/$1-$3 program
    [[ $(readlink "$tools/bin/$1") == "../$1-$3/"* && -x $tools/bin/$1 ]] && return
    have npm || die "npm is missing; install Node first"
    step "fetching $1 $3"
    npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel error "$2@$3" >&2
    program=$(find "$folder/node_modules" -type f -path "$4" | awk '{ print length, $0 }' | sort -n | sed -n '1s/^[0-9]* //p')
    [[ -n $program ]] || die "$2 has no build for this platform"
    ln -sf "../${program#"$tools"/}" "$tools/bin/$1"
}

# from_conda FOLDER PACKAGE... : conda-forge's builds, of which `link_programs` puts some on the path.
from_conda() {
    local folder=$tools/$1
    shift
    have micromamba || die "install $* yourself, or install micromamba and try again"
    step "fetching $*"
    micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "$@" >&2
}

# from_pip FOLDER REQUIREMENT...
from_pip() {
    local folder=$tools/$1
    shift
    step "fetching $*"
    python3 -m venv "$folder" >&2 || die "install Python 3 with its venv module, then try again"
    "$folder/bin/pip" install --quiet "$@" >&2
}

# from_lock_file FOLDER: the packages that a folder of this checkout locks.
from_lock_file() {
    [[ $root/$1/node_modules/.package-lock.json -nt $root/$1/package-lock.json ]] && return
    have npm || die "npm is missing; install Node first"
    npm ci --loglevel error --no-audit --no-fund --ignore-scripts --prefix "$root/$1" >&2
}

link_programs() {
    local folder=$1 program
    shift
    for program in "$@"; do ln -sf "../$folder/bin/$program" "$tools/bin/$program"; done
}

fetch_postgres() {
    local initdb package folder=$cache/postgres program
    have initdb && return
    for initdb in /usr/lib/postgresql/*/bin/initdb /usr/pgsql-*/bin/initdb \
        {/opt/homebrew,/usr/local}/opt/postgresql*/bin/initdb "$cache/bin/initdb"; do
        [[ -x $initdb ]] && return
    done
    step "fetching Postgres"
    if have apt-get; then
        read_release own
        package=$(private_apt apt-cache own -q=1 depends postgresql | grep -o 'postgresql-[0-9][0-9]*')
        (
            umask 022
            unpack_with_libraries "$folder" "$package"
            for program in postgres initdb; do
                launcher "$cache/bin/$program" "$folder/usr/lib/postgresql/${package#*-}/bin/$program" "$folder"
            done
        )
    elif have brew; then
        brew install postgresql@17 >&2
    else
        die "install Postgres 14 or later with your package manager, then try again"
    fi
}

nats_is_recent() { [[ $(nats-server --version 2>/dev/null) =~ v(2\.[1-9][0-9]|[3-9]\.) ]]; }

fetch_nats() {
    local release=noble
    if ! nats_is_recent; then
        step "fetching NATS"
        if have apt-get; then
            # Older releases have only 2.9. The program needs nothing from its release but the C library.
            grep -qx ID=debian /etc/os-release && release=trixie
            unpack_debs "$release" "$tools/nats" nats-server
            cp "$tools"/nats/usr/*bin/nats-server "$tools/bin/"
            hash -r
        elif have brew; then
            brew install nats-server >&2
        fi
        nats_is_recent || die "install nats-server 2.10 or later with your package manager, then try again"
    fi
    if [[ -x $tools/bin/nats-server && ! -e $cache/bin/nats-server ]]; then
        (umask 022 && mkdir -p "$cache/bin" && cp "$tools/bin/nats-server" "$cache/bin/") ||
            say "could not copy nats-server to $cache/bin; only this checkout's goalpost will find it"
    fi
}

fetch_opencode() {
    from_system rg ripgrep
    from_npm opencode opencode-ai "$OPENCODE_VERSION" '*/opencode-*-*/bin/opencode'
}

fetch_codex() { from_npm codex @openai/codex "$CODEX_VERSION" '*/vendor/*/codex'; }

fetch_chromium() {
    have chromium && return
    have apt-get || die "put a Chromium on PATH as \`chromium\`, then try again"
    step "fetching Chromium"
    unpack_with_libraries "$tools/chromium" chromium-headless-shell
    unpack_debs own "$tools/chromium" chromium-common
    # PulseAudio finds its own library by an absolute path.
    find "$tools/chromium" -name 'libpulsecommon*' -path '*/pulseaudio/*' -execdir mv {} .. \;
    launcher "$tools/bin/chromium" "$tools/chromium/usr/lib/chromium/chromium-headless-shell" "$tools/chromium"
}

# What checks and tests the page.
fetch_page() { from_lock_file services/gateway; }

fetch_schemathesis() {
    have schemathesis && return
    from_pip schemathesis "schemathesis==$SCHEMATHESIS_VERSION"
    link_programs schemathesis schemathesis
}

fetch_plugin_linters() { from_lock_file services/host; }

fetch_python_linters() {
    have ruff && have mypy && return
    from_pip python "ruff==$RUFF_VERSION" "mypy==$MYPY_VERSION"
    link_programs python ruff mypy
}

fetch_shellcheck() { from_system shellcheck shellcheck; }

fetch_promtool() {
    have promtool && return
    step "fetching promtool"
    have apt-get || die "install promtool (it comes with Prometheus), then try again"
    read_release own
    unpack_debs own "$tools/prometheus" "$(private_apt apt-cache own pkgnames promtool | grep -x promtool || echo prometheus)"
    ln -sf ../prometheus/usr/bin/promtool "$tools/bin/promtool"
}

fetch_kubernetes() {
    have helm && have kubectl && have kube-apiserver && have etcd && return
    from_conda kubernetes kubernetes-helm kubernetes-server kubernetes-client etcd
    link_programs kubernetes helm kubectl kube-apiserver etcd
}

fetch_compose() {
    have docker-compose && return
    from_conda compose docker-compose
    link_programs compose docker-compose
}

fetch_deny() {
    have cargo-deny && return
    from_conda deny cargo-deny
    link_programs deny cargo-deny
}

# MLflow stands for any OTLP receiver: it is one that installs without a container engine.
fetch_mlflow() {
    have mlflow && return
    from_pip mlflow "mlflow==$MLFLOW_VERSION"
    link_programs mlflow mlflow
}

fetch_jq() { from_system jq jq; }
