#!/bin/sh
# Installs the programs that some tests drive, where this machine allows it. Those tests skip without them.
set -eu

packages=""
command -v bwrap >/dev/null || packages="bubblewrap"
command -v chromium >/dev/null || command -v google-chrome >/dev/null || packages="$packages chromium"
command -v chromedriver >/dev/null || packages="$packages chromium-driver"
command -v firefox-esr >/dev/null || command -v firefox >/dev/null || packages="$packages firefox-esr"
if [ -n "$packages" ]; then
    if command -v apt-get >/dev/null && [ "$(id -u)" = 0 ]; then
        apt-get update -qq
        # shellcheck disable=SC2086
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages >/dev/null
    else
        echo "Some tests will skip. To run them, install: $packages" >&2
    fi
fi

# Debian has neither of these.
tools="$PWD/.venv/tools"
if ! PATH="$tools/bin:$PATH" sh -c 'command -v actionlint && command -v geckodriver' >/dev/null; then
    if command -v micromamba >/dev/null; then
        rm -rf "$tools"
        micromamba create --yes --quiet --prefix "$tools" --channel conda-forge actionlint geckodriver
    else
        echo "Some tests will skip. To run them, install actionlint and geckodriver." >&2
    fi
fi

if [ ! -f .venv/node_modules/axe-core/axe.min.js ]; then
    if command -v npm >/dev/null; then
        npm install --silent --prefix .venv --no-save --no-audit --no-fund --ignore-scripts axe-core@4
    else
        echo "The accessibility tests will skip. To run them, install npm." >&2
    fi
fi
