//! The manual's links, the paths that it names, and its HCL examples.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

use crate::editing::Editor;
use crate::support::Project;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub(crate) struct Page {
    path: PathBuf,
    /// All that is outside code blocks.
    prose: String,
    pub blocks: Vec<CodeBlock>,
}

pub(crate) struct CodeBlock {
    pub language: String,
    pub text: String,
    /// The last line of prose before it.
    pub introduction: String,
    line: usize,
}

impl Page {
    pub(crate) fn read(path: impl AsRef<Path>) -> Self {
        let path = Path::new(ROOT).join(path);
        let (mut prose, mut blocks) = (String::new(), Vec::new());
        let text = std::fs::read_to_string(&path).unwrap();
        let mut lines = text.lines().enumerate();
        while let Some((index, line)) = lines.next() {
            let Some(language) = line.trim_start().strip_prefix("```") else {
                prose += &format!("{line}\n");
                continue;
            };
            let inside = lines.by_ref().take_while(|(_, line)| line.trim() != "```");
            blocks.push(CodeBlock {
                language: language.to_owned(),
                text: inside.map(|(_, line)| format!("{line}\n")).collect(),
                introduction: prose
                    .trim_end()
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .to_owned(),
                line: index + 1,
            });
        }
        Self {
            path,
            prose,
            blocks,
        }
    }

    /// As GitHub makes them of the headings.
    fn anchors(&self) -> BTreeSet<String> {
        let mut seen = HashMap::new();
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        let anchors = headings.map(|heading| {
            let mut anchor = heading
                .trim_start_matches('#')
                .trim()
                .to_lowercase()
                .replace(' ', "-");
            anchor.retain(|character| character.is_alphanumeric() || "-_".contains(character));
            match *seen
                .entry(anchor.clone())
                .and_modify(|count| *count += 1)
                .or_insert(0)
            {
                0 => anchor,
                count => format!("{anchor}-{count}"),
            }
        });
        anchors.collect()
    }

    fn name(&self) -> String {
        self.path.strip_prefix(ROOT).unwrap().display().to_string()
    }
}

fn pages() -> Vec<Page> {
    let folders = [
        "README.md",
        "CHANGELOG.md",
        "CONTRIBUTING.md",
        "docs",
        "examples",
    ]
    .map(|path| Path::new(ROOT).join(path));
    let entries = folders.into_iter().flat_map(|folder| {
        WalkDir::new(folder)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".stackctl")
    });
    let paths = entries.map(|entry| entry.unwrap().into_path());
    paths
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .map(Page::read)
        .collect()
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let code = Regex::new("`[^`\n]*`").unwrap();
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let (mut count, mut broken) = (0, Vec::new());
    for page in pages() {
        for found in link.captures_iter(&code.replace_all(&page.prose, "")) {
            let target = match &found[1] {
                "" => page.path.clone(),
                relative => page.path.parent().unwrap().join(relative),
            };
            let has_heading =
                |anchor: regex::Match| Page::read(&target).anchors().contains(anchor.as_str());
            if !target.exists() || !found.get(2).is_none_or(has_heading) {
                broken.push(format!("{}: {}", page.name(), &found[0][1..]));
            }
            count += 1;
        }
    }
    assert!(
        count > 100 && broken.is_empty(),
        "of {count} links: {broken:#?}"
    );
}

#[test]
fn every_path_of_the_project_that_it_names_exists() {
    let path = Regex::new(r"`((?:assets|src|tests|examples)/[\w./-]*)[` ]").unwrap();
    let mut missing = Vec::new();
    for page in pages() {
        let named = path
            .captures_iter(&page.prose)
            .map(|found| found[1].to_owned());
        let absent = named.filter(|named| !Path::new(ROOT).join(named).exists());
        missing.extend(absent.map(|named| format!("{}: {named}", page.name())));
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

/// Where an example may belong: a file, and its text with `@` for the example.
const SURROUNDINGS: [(&str, &str); 10] = [
    ("stack.hcl", "@"),
    ("stack.hcl", "@\ncluster \"local\" {}"),
    ("stack.hcl", "cluster \"local\" {\n@}"),
    ("stack.hcl", "cluster \"bare-metal\" {\n@}"),
    (
        "stack.hcl",
        "cluster \"local\" {\ncomponent \"helm\" {\n@}\n}",
    ),
    (
        "stack.hcl",
        "cluster \"local\" {\ncomponent \"app\" {\n@}\n}",
    ),
    (
        "stack.hcl",
        "cluster \"local\" {\ncomponent \"app\" {\ncontainer \"main\" {\n@}\n}\n}",
    ),
    (
        "stack.hcl",
        "cluster \"local\" {\ncomponent \"manifests\" {\n@}\n}",
    ),
    ("own/component.hcl", "@"),
    ("own/platform.hcl", "@"),
];

/// An example may name files and components that it does not show, and cannot know the reader's
/// network or keys. `packet` always warns.
static LEFT_OUT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^(patch [0-9]+: )?there is no (file|folder|chart|component_set)|^this cluster has no component|matches no file$|No such file|^no cluster includes|the whole internet$|does not look like an OpenSSH|^Equinix Metal").unwrap()
});

/// What the loader says of the example in each of the surroundings, unless one of them fits.
/// A folder takes any `component` block unread, so only the pages about folders may use those.
fn misfits(
    example: &str,
    may_be_folder: bool,
    project: &Project,
    editor: &mut Editor,
) -> Option<Vec<Vec<String>>> {
    let used = Regex::new(r"\bvar\.(\w+)").unwrap();
    let declarations = used
        .captures_iter(example)
        .map(|found| format!("variable \"{}\" {{", &found[1]));
    let declarations: BTreeSet<_> = declarations
        .filter(|it| !example.contains(it))
        .map(|it| it + "}\n")
        .collect();
    project.write("variables.hcl", String::from_iter(declarations));
    let mut complaints = Vec::new();
    for (file, surrounding) in SURROUNDINGS {
        if file != "stack.hcl" && !may_be_folder {
            continue;
        }
        // The server reads a folder of one's own from the disk.
        let text = surrounding.replace('@', example);
        project.write(file, &text);
        let first = surrounding.split('@').next().unwrap().matches('\n').count() as u64;
        let found = editor.diagnostics(file, &text);
        std::fs::remove_file(project.path(file)).unwrap();
        editor.close(file);
        let found = found.iter().filter_map(|found| {
            let message = found["message"].as_str()?.lines().next()?;
            // The surroundings have none of their own required settings.
            let is_outside =
                found["range"]["start"]["line"].as_u64()? < first && message.contains(" needs ");
            (!is_outside && !LEFT_OUT.is_match(message)).then(|| message.to_owned())
        });
        complaints.push(found.collect::<Vec<_>>());
        if complaints.last().unwrap().is_empty() {
            return None;
        }
    }
    Some(complaints)
}

#[test]
fn every_hcl_example_loads_without_a_complaint() {
    let project = Project::empty();
    let mut editor = Editor::new(&project);
    let slips = [
        "cluster \"local\" { protct = true }\n",
        "component \"cert-manager\" {}\n",
        "component \"a\" {\n  source = \"helm\"\n  chart = \"./absent\"\n  value = {}\n}\n",
        "timeout = true\n",
        "setting \"a\" { type = text }\n",
        "locals { a = \n",
    ];
    for slip in slips {
        assert!(
            misfits(slip, slip.starts_with("setting"), &project, &mut editor).is_some(),
            "{slip}"
        );
    }
    let (mut count, mut wrong) = (0, Vec::new());
    for page in pages() {
        for block in page.blocks.iter().filter(|block| block.language == "hcl") {
            let complaints = misfits(
                &block.text,
                page.path.ends_with("extending.md") || page.path.ends_with("folders.md"),
                &project,
                &mut editor,
            );
            wrong.extend(
                complaints.map(|found| format!("{}:{}: {found:#?}", page.name(), block.line)),
            );
            count += 1;
        }
    }
    assert!(
        count > 50 && wrong.is_empty(),
        "of {count} examples:\n{}",
        wrong.join("\n")
    );
}

#[test]
fn the_messages_on_the_page_about_trouble_are_those_of_the_code() {
    let files = WalkDir::new(Path::new(ROOT).join("src"))
        .into_iter()
        .flatten();
    let code: String = files
        .filter_map(|file| std::fs::read_to_string(file.path()).ok())
        .collect();
    let page = Page::read("docs/troubleshooting.md");
    let row = Regex::new(r"(?m)^\| ``?([^|]*?)``? \|").unwrap();
    let messages: Vec<_> = row
        .captures_iter(&page.prose)
        .map(|row| row[1].to_owned())
        .collect();
    let parts = messages
        .iter()
        .flat_map(|message| message.split("..."))
        .map(str::trim);
    let unknown: Vec<_> = parts.filter(|part| !code.contains(part)).collect();
    assert!(
        messages.len() > 15 && unknown.is_empty(),
        "of {}: {unknown:#?}",
        messages.len()
    );
}
