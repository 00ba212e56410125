#!/bin/sh
# Installs the programs that some tests drive, where this machine allows it. Those tests skip without them.
set -eu

packages=""
command -v bwrap >/dev/null || packages="bubblewrap"
command -v chromium >/dev/null || command -v google-chrome >/dev/null || packages="$packages chromium"
if [ -n "$packages" ]; then
    if command -v apt-get >/dev/null && [ "$(id -u)" = 0 ]; then
        apt-get update -qq
        # shellcheck disable=SC2086
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages >/dev/null
    else
        echo "Some tests will skip. To run them, install: $packages" >&2
    fi
fi

if ! command -v actionlint >/dev/null && [ ! -x .venv/tools/bin/actionlint ]; then
    if command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$PWD/.venv/tools" --channel conda-forge actionlint
    else
        echo "One test will skip. To run it, install actionlint." >&2
    fi
fi
