#!/usr/bin/env bash
# Checks, builds and deploys the stack, installing the SAM CLI, cargo-lambda and Zig into .tools first.
# Usage: scripts/deploy.sh --help
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

scripts/venv.sh deploy infra/requirements.txt
# First on PATH, because cargo-lambda looks for Zig as a module of `python3`.
# Unbuffered, so that its lines and SAM's stay in order in a log.
PATH="$TOOLS/deploy/bin:$PATH" PYTHONPATH=scripts exec python3 -u -m deploy "$@"
