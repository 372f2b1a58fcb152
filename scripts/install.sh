#!/usr/bin/env bash
# Installs whichever of the named things this machine lacks. Programs that need no root go into .tools.
# Usage: scripts/install.sh NEED...   (each need_* function below is one, as in: scripts/install.sh rust sandbox)
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

MICROMAMBA_RELEASE=https://github.com/mamba-org/micromamba-releases/releases/latest/download

on_macos() { [ "$(uname -s)" = Darwin ]; }

# True when version $1 is $2 or later.
at_least() { [ "$(printf '%s\n%s\n' "$1" "$2" | sort -t. -k1,1n -k2,2n | head -n 1)" = "$2" ]; }

apt_install() {
  have apt-get || { say "Install these with your package manager: $*" && return 1; }
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
  say "Installing $* with apt"
  "${apt[@]}" update && "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# Puts a launcher for the program at $2 on PATH as $1. A link would break programs that look beside themselves.
expose() {
  printf '#!/bin/sh\nexec "%s" "$@"\n' "$2" >"$TOOLS/bin/$1"
  chmod +x "$TOOLS/bin/$1"
}

# Usage: conda_install "SPEC..." PROGRAM...
conda_install() {
  local spec=$1 prefix="$TOOLS/conda/$2" platform specs
  read -ra specs <<<"$spec"
  shift
  if ! have micromamba; then
    platform=$(uname -sm | sed 's/Linux /linux-/; s/Darwin /osx-/; s/x86_64/64/')
    say "Fetching micromamba into .tools"
    curl -fL# -o "$TOOLS/micromamba" "$MICROMAMBA_RELEASE/micromamba-$platform" || return
    chmod +x "$TOOLS/micromamba" && mv "$TOOLS/micromamba" "$TOOLS/bin/"
  fi
  say "Installing $spec from conda-forge into .tools"
  micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge "${specs[@]}" >&2 || return
  for program; do expose "$program" "$prefix/bin/$program"; done
}

# Usage: cargo_tool NAME VERSION. Compiles it only where there is no prebuilt one.
cargo_tool() {
  have "$1" || conda_install "$1=$2" "$1" || cargo install --locked --root "$TOOLS" --version "$2" "$1"
}

need_rust() {
  local wanted
  wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  if on_macos; then
    xcode-select -p >/dev/null 2>&1 || { xcode-select --install && die "run this again once Apple's tools are installed"; }
  elif ! have cc || ! have curl; then
    apt_install build-essential ca-certificates curl
  fi
  have rustc && at_least "$(rustc --version | cut -d' ' -f2)" "$wanted" && return
  say "Installing Rust $wanted"
  if have rustup; then
    rustup toolchain install "$wanted" --profile default && rustup override set "$wanted"
  else
    curl --proto '=https' --tlsv1.2 -fsS https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain "$wanted"
  fi
}

need_rustfmt_and_clippy() {
  { cargo clippy --version && cargo fmt --version; } >/dev/null 2>&1 || rustup component add clippy rustfmt
}

need_rust_linters() {
  need_rustfmt_and_clippy
  need_dependency_linters
}

need_dependency_linters() {
  cargo_tool cargo-deny 0.19.0
  cargo_tool cargo-machete 0.9.1
}

need_fuzzer() {
  have c++ || apt_install g++
  have cargo-fuzz || cargo install --locked --root "$TOOLS" cargo-fuzz
}

# Never fatal: without a sandbox Myelin still chats, and says at start-up what is missing.
need_sandbox() {
  if ! on_macos; then
    have bwrap || apt_install bubblewrap || say "No bubblewrap: the agent will have no shell or files."
  elif ! docker info >/dev/null 2>&1; then
    say "Docker is not running: the agent will have no shell or files."
  elif ! docker image inspect myelin-sandbox >/dev/null 2>&1; then
    make sandbox-image || say "The sandbox's image did not build: the agent will have no shell or files."
  fi
}

need_jq() {
  have jq || apt_install jq || conda_install jq jq
}

# What the tests of the sandbox's network run in it. A sandbox sees only /usr, so those in .tools or rustup's will not do.
need_package_managers() {
  on_macos && return
  local missing=() cargo=cargo
  in_usr() { PATH=/usr/local/bin:/usr/bin "$@" >/dev/null 2>&1; }
  in_usr git --version || missing+=(git)
  in_usr curl --version || missing+=(curl)
  in_usr python3 -c 'import pip, ensurepip' || missing+=(python3-pip python3-venv)
  in_usr npm --version || missing+=(npm)
  # Debian 12's `cargo` is too old for sparse registries.
  grep -qsx VERSION_CODENAME=bookworm /etc/os-release && cargo=cargo-web
  in_usr cargo --version || missing+=("$cargo")
  [ ${#missing[@]} = 0 ] || apt_install "${missing[@]}"
}

need_node() {
  have npm && at_least "$(node --version | tr -d v)" 20.19 && return
  conda_install "nodejs=22" node npm npx
}

need_npm_tools() {
  need_node
  cmp -s package-lock.json node_modules/.installed-lock && return
  say "Installing the npm tools"
  npm ci --no-audit --no-fund --loglevel=error
  cp package-lock.json node_modules/.installed-lock
}

need_chromium() {
  have chromium && return
  if grep -qsx ID=debian /etc/os-release; then
    apt_install chromium fonts-noto-cjk
    return
  fi
  # Ubuntu's package is a snap and macOS has none, so take Playwright's own build.
  scripts/venv.sh venv tests/requirements.txt
  "$TOOLS/venv/bin/playwright" install --with-deps --no-shell chromium
  expose chromium "$("$TOOLS/venv/bin/python" -c 'from playwright.sync_api import sync_playwright
with sync_playwright() as playwright: print(playwright.chromium.executable_path)')"
}

need_llama() {
  have llama-server && return
  if on_macos; then
    conda_install "llama.cpp>=9222" llama-server
  else
    conda_install "llama.cpp>=9222=cpu*" llama-server
  fi
}

# Debian 12's qemu cannot make a process a subreaper, as the guest asks. The C library is Amazon Linux 2023's version.
need_qemu() {
  [ -x "$TOOLS/bin/qemu-execve-aarch64" ] ||
    conda_install "qemu-execve-aarch64>=10 sysroot_linux-aarch64=2.34" qemu-execve-aarch64
}

need_mmdebstrap() {
  have mmdebstrap || apt_install mmdebstrap debian-archive-keyring uidmap
}

# The stores of the servers that the benchmark compares Myelin with.
need_peer_stores() {
  if on_macos; then
    have initdb || conda_install postgresql initdb postgres pg_isready
    have redis-server || conda_install redis-server redis-server
  else
    have initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || apt_install postgresql
    have redis-server || apt_install redis-server
  fi
}

lock install
for need; do
  function="need_${need//-/_}"
  declare -F "$function" >/dev/null || die "unknown need: $need"
  # Close the lock's descriptor, so that no service started by a package keeps it.
  "$function" 9>&-
done
