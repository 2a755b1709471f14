# shellcheck shell=bash
receive_files
systemctl daemon-reload
systemctl restart stackctl-bridge.service || die "$(journalctl -u stackctl-bridge -n 10 -o cat)"
systemctl -q enable --now stackctl-bridge.timer
remember routed "$ROUTED"
