# shellcheck shell=bash
# Keeps a connection, and so its forwarded port, open until stackctl closes it or dies.
echo holding
while read -r; do :; done
