#!/usr/bin/env bash
# Build skillpkg, publish the example skills, install one into a new project and call it.
# It needs Python 3.11 or later, and an index from which to fetch the skill's Python packages.
# The registry, key and project live in a scratch folder that is removed at the end.
set -euo pipefail

run() {
    printf '\n$ %s\n' "$*"
    "$@"
}

# Cargo reads a relative CARGO_TARGET_DIR from the working folder, so fix it before leaving the caller's.
case "${CARGO_TARGET_DIR:-}" in
    "" | /*) ;;
    *) CARGO_TARGET_DIR="$PWD/$CARGO_TARGET_DIR" ;;
esac
unset CDPATH SKILL_REPO_URL SKILLPKG_ENV SKILLPKG_KEY
cd "$(dirname "${BASH_SOURCE[0]}")"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"

run cargo build --locked --package skillpkg
skillpkg() { "$CARGO_TARGET_DIR/debug/skillpkg" "$@"; }

scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
export SKILLPKG_HOME="$scratch/home"
mkdir "$scratch/project"

run skillpkg publish skills
run cd "$scratch/project"
run skillpkg init
run skillpkg install 'contract_field_extractor@^2'
run skillpkg tree
run skillpkg verify
run skillpkg list
run cp .skillpkg/dev/contract_field_extractor/sample_contract.pdf contract.pdf
run skillpkg call contract_field_extractor \
    --args '{"pdf_path": "contract.pdf", "fields": ["parties", "amount", "effective_date", "governing_law"]}'
