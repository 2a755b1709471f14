# shellcheck shell=bash
/opt/stackctl/approve-kubelets /etc/stackctl/known-nodes
