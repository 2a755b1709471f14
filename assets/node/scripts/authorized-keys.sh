# shellcheck shell=bash
# Lets the wanted keys log in. It takes away only those that the host was made with, or that we gave it.
keys=/etc/stackctl/keys
receive_files

# Prints each key without its type and its comment.
bodies() { cat "$@" | { grep -oE '(^| )AAAA[A-Za-z0-9+/=]+' || true; } | tr -d ' ' | sort -u; }

home=$(getent passwd "${SUDO_USER:-root}" | cut -d : -f 6)
[[ -e $home/.ssh/authorized_keys ]] || die "$home/.ssh/authorized_keys does not exist, so this host takes its keys from elsewhere"
cat $keys/wanted >>$keys/given
# Flatcar makes the first file anew from the second.
for file in "$home"/.ssh/{authorized_keys,authorized_keys.d/ignition}; do
  [[ -e $file ]] || continue
  cp -p "$file" "$file.new"
  { grep -vFf <(bodies $keys/first $keys/given) "$file" || true; } | cat - $keys/wanted >"$file.new"
  mv "$file.new" "$file"
done
cp $keys/wanted $keys/given
remember authorized-keys.digest "$DIGEST"
