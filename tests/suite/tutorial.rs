//! Follows docs/tutorial.md, and makes the README's picture.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use regex::Regex;

use crate::manual::{CodeBlock, Page};
use crate::support::{Outcome, Project, programs};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const QUESTION: &str = "[yes/no] yes";

/// Times, durations, digests, commits and users.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\d{4}-\d\d-\d\dT[\d:]+Z|\b\d[\d.]* ?m?s\b|\b[0-9a-f]{12,}\b|\S+@\S+").unwrap()
});

fn in_shell(project: &Project) -> Command {
    let folder = programs::stackctl_folder();
    let mut bash = Command::new("bash");
    bash.current_dir(project.root())
        .env(
            "PATH",
            format!("{}:{}", folder.display(), programs::search_path().display()),
        )
        .env("KUBECONFIG", project.path("no-such-kubeconfig"))
        .env("KUBECACHEDIR", project.path("kubectl-cache"))
        .env("NO_COLOR", "1")
        .env("GIT_CONFIG_GLOBAL", project.path("gitconfig"))
        .env_remove("GITHUB_ACTOR")
        .env_remove("GITLAB_USER_LOGIN")
        .stdin(Stdio::null());
    bash
}

struct Reader {
    project: Project,
    /// The last that was shown.
    digest: String,
}

impl Reader {
    /// The page names the file in the line before its text.
    fn file(block: &CodeBlock) -> String {
        let name = block
            .introduction
            .split('`')
            .find(|part| part.ends_with(".hcl"));
        format!(
            "shop/{}",
            name.unwrap_or_else(|| panic!("no file in: {}", block.introduction))
        )
    }

    fn edit(&self, block: &CodeBlock) {
        let file = Self::file(block);
        let mut text = self.project.read(&file);
        let signed = |sign: char| {
            block
                .text
                .lines()
                .filter_map(move |line| line.strip_prefix(sign))
        };
        for (old, new) in signed('-').zip(signed('+')) {
            assert_eq!(text.matches(old).count(), 1, "{old}");
            text = text.replace(old, new);
        }
        self.project.write(&file, text);
    }

    /// Each command has a shell of its own, which takes over the last one's folder, variables and exit code.
    fn run(&mut self, typed: &str, shown: &str) -> Outcome {
        let mut command = match typed.split_once("--expect-plan ") {
            Some((start, _)) => format!("{start}--expect-plan {}", self.digest),
            None => typed.to_owned(),
        };
        // There is no terminal to answer on.
        if shown.contains(QUESTION) {
            command += " --confirm";
        }
        let script = format!(
            "exec 2>&1; source \"$0\"; {command}\ncode=$?; {{ export -p; echo \"cd ${{PWD@Q}}; (exit $code)\"; }} > \"$0\"; exit $code"
        );
        let outcome = Outcome::of(
            in_shell(&self.project)
                .args(["-c", &script])
                .arg(self.project.path("shell")),
        );
        if let Some((_, digest)) = outcome.stdout.split_once("Digest: ") {
            self.digest = digest.lines().next().unwrap().to_owned();
        }
        outcome
    }
}

/// The first line that the page shows and the output lacks. `...` stands for anything.
fn first_missing<'a>(shown: &'a str, output: &str) -> Option<&'a str> {
    let plain = |line: &str| {
        VARYING
            .replace_all(line, "_")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut lines = output.lines().map(plain);
    let mut expected = shown
        .lines()
        .filter(|line| !["", "..."].contains(&line.trim()) && !line.ends_with(QUESTION));
    expected.find(|line| {
        let pattern = regex::escape(&plain(line)).replace(r"\.\.\.", ".*");
        let pattern = Regex::new(&format!("^{pattern}$")).unwrap();
        !lines.any(|line| pattern.is_match(&line))
    })
}

#[test]
fn the_tutorial_does_what_it_says() {
    let project = Project::empty();
    project.write("shell", "").write(
        "gitconfig",
        "[user]\nname = Test\nemail = test@example.com\n",
    );
    let mut reader = Reader {
        project,
        digest: String::new(),
    };
    let mut count = 0;
    for block in Page::read("docs/tutorial.md").blocks {
        match block.language.as_str() {
            "hcl" => _ = reader.project.write(&Reader::file(&block), &block.text),
            "diff" => reader.edit(&block),
            "console" => {
                for step in format!("\n{}", block.text).split("\n$ ").skip(1) {
                    let (typed, shown) = step.split_once('\n').unwrap_or((step, ""));
                    let outcome = reader.run(typed, shown);
                    let expected = match typed.contains("--detailed-exitcode") {
                        true => 2,
                        false => i32::from(shown.starts_with("error")),
                    };
                    let output = outcome.exits(expected).stdout;
                    assert_eq!(first_missing(shown, &output), None, "$ {typed}\n{output}");
                    count += 1;
                }
            }
            // Those of the last step, which need a container engine.
            _ => {}
        }
    }
    assert!(count > 15, "{count}");
    reader
        .project
        .succeeds("validate --config shop")
        .says("2 clusters, 4 components");
    reader.project.succeeds("fmt --check --config shop");
}

#[test]
fn the_readmes_picture_is_of_a_real_run() {
    let project = Project::empty();
    project.copy_from(&Path::new(ROOT).join("examples/modules"));
    project.succeeds("cluster apply --confirm");
    let edited = (project.read("stack.hcl").replace("\"blue\"", "\"green\""))
        .replace("outputs.url }", "outputs.url, curency = \"USD\" }");
    project.write("stack.hcl", edited);

    let command = "stackctl cluster plan";
    let mut shell = in_shell(&project);
    shell.env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1");
    let printed = Outcome::of(shell.args(["-c", &format!("{command} 2>&1")])).exits(0);
    // The steps of its progress come in any order, and the table at its end repeats the plan.
    let lines = (printed.says("did you mean `currency`?").stdout.lines())
        .skip_while(|it| !it.contains("warning"))
        .take_while(|it| !it.contains("CLUSTER"))
        .fold(format!("$ {command}\n"), |all, line| all + line + "\n");
    let picture = anstyle_svg::Term::new()
        .palette(anstyle_svg::WIN10_CONSOLE)
        .render_svg(lines.trim_end());

    let file = Path::new(ROOT).join("docs/plan.svg");
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        std::fs::write(&file, &picture).unwrap();
    }
    assert_eq!(
        std::fs::read_to_string(file).unwrap(),
        picture,
        "run `UPDATE_REFERENCE=1 cargo test --test suite readme`"
    );
}
