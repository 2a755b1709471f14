# shellcheck shell=bash
mkdir -p "${FILE%/*}"
cat >"$FILE.partial"
accept "$FILE" "$SHA256"
