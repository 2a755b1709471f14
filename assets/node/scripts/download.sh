# shellcheck shell=bash
mkdir -p "${FILE%/*}"
[[ -x $FILE ]] || download "$URL" "$FILE"
