# shellcheck shell=sh
PATH=$PATH:/opt/stackctl/bin
