# shellcheck shell=bash
mkdir -p "${FILE%/*}"
if [[ ! -x $FILE ]]; then
  [[ $SHA256 ]] || SHA256=$(fetch "$CHECKSUM_URL")
  fetch "$URL" --output "$FILE.partial"
  accept "$FILE" "${SHA256%%[[:space:]]*}"
fi
