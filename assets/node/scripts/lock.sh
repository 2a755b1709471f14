# shellcheck shell=bash
# Holds a lock for as long as stackctl keeps sending lines, so a dead holder's lock frees itself.
mkdir -p "${LOCK_FILE%/*}"
exec 8>>"$LOCK_FILE"
# The wait covers a holder that has only just gone.
flock --wait 2 8 || die "another run holds the lock: $(<"$LOCK_FILE")"
printf '%s' "$HOLDER" >"$LOCK_FILE"
echo holding
while read -rt 17; do :; done
