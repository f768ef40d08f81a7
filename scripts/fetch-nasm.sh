#!/bin/sh
# Puts nasm in the folder $1, without root.
# libjpeg-turbo needs it for SIMD on x86, and PyPI has no build of it.
set -u
bin=$1
case $(uname -m) in x86_64 | amd64 | i?86) ;; *) exit 0 ;; esac
if [ -x "$bin/nasm" ]; then exit 0; fi
if found=$(command -v nasm); then exec ln -sf "$found" "$bin/nasm"; fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 1

from_apt() {
    mkdir -p lists/partial cache
    set -- -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache"
    apt-get "$@" update && apt-get "$@" download nasm && dpkg -x nasm*.deb . && cp usr/bin/nasm "$bin"
}

from_conda() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) &&
        "$conda" create -q -y -p "$work/env" --override-channels -c conda-forge nasm &&
        cp env/bin/nasm "$bin"
}

from_dnf() {
    dnf -q download nasm && rpm2cpio nasm*.rpm | cpio -id && cp usr/bin/nasm "$bin"
}

from_brew() {
    brew install nasm && cp "$(brew --prefix nasm)/bin/nasm" "$bin"
}

for source in from_apt from_conda from_dnf from_brew; do
    if $source >/dev/null 2>&1 && "$bin/nasm" -v; then exit 0; fi
    rm -f "$bin/nasm"
done
echo "warning: could not fetch nasm, so JPEG decoding will be built without SIMD." >&2
echo "Install nasm with your package manager, and run make again." >&2
