//! Completion in real shells.

use std::process::Command;

use crate::support::{Outcome, Project, programs};

const STACK: &str = r#"
variable "password" { sensitive = true }
component_set "base" {
  component "metrics-server" {}
}
cluster "local" {
  for_each     = { staging = "", production = var.password }
  cluster_name = each.key
  include      = [component_set.base]
  component "worker" {
    for_each = ["eu", "us"]
    source   = "group"
  }
  component "mail" {
    source  = "group"
    enabled = each.key == "staging"
    mistake = true
  }
}
"#;

/// A line, and what a Tab at its end offers.
const CASES: [(&str, &str); 11] = [
    ("stackctl cluster apply --cluster ", "production staging"),
    ("stackctl --cluster=pr", "production"),
    (
        "stackctl component apply ",
        "mail metrics-server worker-eu worker-us",
    ),
    ("stackctl component delete worker-eu w", "worker-us"),
    (
        "stackctl --cluster production component plan m",
        "metrics-server",
    ),
    (
        "stackctl status --var password=a --dependencies-of ma",
        "mail",
    ),
    (
        "stackctl --config 'other stack' component render-manifest ",
        "httpbin",
    ),
    ("stackctl component catalog cert", "cert-manager"),
    ("stackctl init --platform self", "self-managed"),
    ("stackctl component app", "apply"),
    ("stackctl component apply --with-d", "--with-dependencies"),
];

/// `driver` prints the offers for each of its arguments on a line.
fn completes(mut shell: Command, name: &str, driver: &str) {
    let project = Project::new(STACK);
    project.write(
        "other stack/stack.hcl",
        "cluster \"local\" {\n  component \"httpbin\" {}\n}",
    );
    project.write(
        "functions/_stackctl",
        project.succeeds(&format!("completion {name}")).stdout,
    );
    project.write("driver", driver);
    let binary = programs::stackctl_folder();
    shell
        .arg("driver")
        .args(CASES.map(|(line, _)| line))
        .current_dir(project.root())
        .env("HOME", project.root())
        .env("PATH", format!("{}:/usr/bin:/bin", binary.display()));
    let outcome = Outcome::of(&mut shell).exits(0);
    let offers = outcome.stdout.lines().map(|line| {
        let mut offers: Vec<_> = line
            .split_whitespace()
            .map(|offer| offer.trim_start_matches("--cluster="))
            .collect();
        offers.sort_unstable();
        offers.dedup();
        offers.join(" ")
    });
    assert_eq!(
        offers.collect::<Vec<_>>(),
        CASES.map(|(_, offers)| offers),
        "{}",
        outcome.stderr
    );
}

#[test]
fn bash_completes_names() {
    let driver = r#"
source functions/_stackctl
function=$(complete -p stackctl | sed 's/.*-F \([^ ]*\).*/\1/')
for COMP_LINE in "$@"; do
  COMP_POINT=${#COMP_LINE}
  read -r -a COMP_WORDS <<<"$COMP_LINE"
  [[ $COMP_LINE == *' ' ]] && COMP_WORDS+=('')
  COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
  "$function" stackctl "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
  echo "${COMPREPLY[*]}"
done
"#;
    completes(Command::new("bash"), "bash", driver);
}

#[test]
fn fish_completes_names() {
    let driver = r#"
source functions/_stackctl
for line in $argv
    # fish also offers what merely contains the letters.
    set typed (string replace -r '.* ' '' -- $line)
    echo (complete -C $line | cut -f 1 | string match -- "$typed*")
end
"#;
    let mut fish = Command::new(programs::package("fish", "4.6.0").join("bin/fish"));
    fish.arg("--no-config");
    completes(fish, "fish", driver);
}

/// zsh completes only on a terminal, so this types into one, and notes what `compadd` is given.
#[test]
fn zsh_completes_names() {
    let driver = r#"
cat > setup <<'END'
fpath=($PWD/functions $fpath)
autoload -U compinit && compinit -u -D
compadd() {
  local -a found
  (( ${@[(I)-[ODA]]} )) || { builtin compadd -O found "$@"; print -rn -- " $found" >> offers }
  builtin compadd "$@"
}
finish() { print >> offers; BUFFER=''; zle -M "finished-$((++count))." }
zle -N finish
bindkey -e '^G' finish
print ready-$((1 + 1))
END
zmodload zsh/zpty
zpty shell 'TERM=xterm $INNER_SHELL -f -i'
zpty -w shell 'source ./setup'
zpty -r shell seen '*ready-2*'
for line in "$@"; do
  zpty -n -w shell "$line"$'\t\C-G'
  zpty -r shell seen "*finished-$((++count)).*"
done
zpty -d shell
cat offers
"#;
    let program = programs::package("zsh", "5.9").join("bin/zsh");
    let mut zsh = Command::new("timeout");
    zsh.arg("60")
        .arg(&program)
        .arg("-f")
        .env("INNER_SHELL", &program);
    completes(zsh, "zsh", driver);
}
