# shellcheck shell=bash
receive_files
