//! A plan for a comment on a pull request: the overview first, and then the details, folded.
//! Whatever users wrote stands inside a fence or a code span that it cannot close.

use super::overview::{Counts, HEADINGS, Row, totals};
use super::{Action, Line, Section, View};
use crate::ui::counted;

/// GitHub refuses a comment of more than 65,536 characters.
const LONGEST: usize = 60_000;
const LONGEST_TABLE: usize = LONGEST / 2;
/// For each of the deletions, the restarts and the warnings.
const LONGEST_LIST: usize = LONGEST / 8;
/// A fold with less room than this would say nothing.
const SHORTEST_FOLD: usize = 400;

impl View<'_> {
    /// Its last line holds the digest, where workflows look for it.
    pub(crate) fn markdown(&self) -> String {
        let mut text = format!("### Plan\n\n{}\n", self.table());
        for (title, lines) in [
            ("Deleted or replaced", self.losses()),
            ("Restarted", self.restarts()),
        ] {
            if !lines.is_empty() {
                text += &format!("**{title}**\n\n{}\n", fenced(&lines, LONGEST_LIST));
            }
        }
        let warnings = self.plan.clusters.iter().flat_map(|cluster| {
            let warnings = cluster.findings.iter().map(|it| it.as_warning().message);
            warnings.map(|warning| Line::new(0, None, format!("{}: {warning}", cluster.name)))
        });
        let of_stack = self
            .plan
            .warnings
            .iter()
            .map(|warning| Line::new(0, None, warning));
        let warnings: Vec<_> = of_stack.chain(warnings).collect();
        if !warnings.is_empty() {
            text += &format!("**Warnings**\n\n{}\n", fenced(&warnings, LONGEST_LIST));
        }
        for cluster in &self.plan.clusters {
            let target = super::target(cluster).map(|it| format!(" ({})", code(&it)));
            let (name, target) = (code(&cluster.name), target.unwrap_or_default());
            text += &format!("- Cluster {name}{target}. {}", totals(cluster));
            if self.plan.clusters.len() > 1 {
                text += &format!(" Its digest is `{}`.", cluster.digest());
            }
            text += "\n";
        }
        text += "\n";
        text += &self.folds(LONGEST.saturating_sub(text.len()));
        text + &format!("Digest: `{}`", self.plan.digest())
    }

    fn table(&self) -> String {
        let by_component = table(self.rows());
        if by_component.len() <= LONGEST_TABLE {
            return by_component;
        }
        let by_cluster = self.plan.clusters.iter().map(|cluster| {
            let components = format!("({})", counted(cluster.components.len(), "component"));
            Counts::of_cluster(cluster).row([&cluster.name, &components, "", ""])
        });
        table(by_cluster.chain(self.unplanned_rows()))
    }

    /// The short ones are whole, and the long ones share what is left, whichever cluster they are in.
    fn folds(&self, mut room: usize) -> String {
        let sections = self.sections();
        let sections = sections.iter().flat_map(|(cluster, sections)| {
            sections
                .iter()
                .map(|section| (cluster.name.as_str(), section))
        });
        let mut sections: Vec<_> = sections.enumerate().collect();
        let left_out = sections.len().saturating_sub(room / SHORTEST_FOLD);
        sections.truncate(sections.len() - left_out);
        sections
            .sort_by_cached_key(|(_, (cluster, section))| fold(cluster, section, LONGEST).len());
        let mut folds = vec![String::new(); sections.len()];
        for (done, (place, (cluster, section))) in sections.iter().enumerate() {
            folds[*place] = fold(cluster, section, room / (sections.len() - done));
            room = room.saturating_sub(folds[*place].len());
        }
        if left_out > 0 {
            let parts = counted(left_out, "more part");
            folds.push(format!(
                "A comment has no room for the details of {parts}.\n\n"
            ));
        }
        folds.concat()
    }
}

fn table(rows: impl IntoIterator<Item = Row>) -> String {
    let mut text = format!(
        "| {} |\n|---|---|---|---|--:|--:|--:|--:|\n",
        HEADINGS.join(" | ")
    );
    for [
        cluster,
        component,
        action,
        version,
        create,
        update,
        replace,
        delete,
    ] in rows
    {
        let [cluster, component, version] =
            [cluster, component, version].map(|cell| code(&cell).replace('|', "\\|"));
        let [replace, delete] = [replace, delete].map(|count| match count.as_str() {
            "0" => count,
            _ => format!("**{count}**"),
        });
        let cells = [
            cluster, component, action, version, create, update, replace, delete,
        ];
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text
}

fn fold(cluster: &str, section: &Section, room: usize) -> String {
    let title = format!("{cluster}: {}", section.title);
    let title = title
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let opening = format!("<details><summary><code>{title}</code></summary>\n\n");
    let closing = "\n</details>\n\n";
    let room = room.saturating_sub(opening.len() + closing.len());
    format!("{opening}{}{closing}", fenced(&section.lines, room))
}

fn fenced(lines: &[Line], room: usize) -> String {
    const CUT_NOTE_LENGTH: usize = 100;
    let (mut body, mut fence) = (String::new(), 3);
    for (shown, line) in lines.iter().enumerate() {
        let sign = match line.action {
            Some(Action::Create) => '+',
            Some(Action::Delete) => '-',
            Some(Action::Update | Action::Replace) => '!',
            None => ' ',
        };
        let text = format!(
            "{sign} {:indent$}{}\n",
            "",
            line.text,
            indent = 2 * line.depth
        );
        let needed_fence = fence.max(longest_backticks(&text) + 1);
        if body.len() + text.len() + 2 * needed_fence + CUT_NOTE_LENGTH > room {
            let rest = counted(lines.len() - shown, "more line");
            body += &format!("  ... a comment has no room for {rest}; run the plan to see all\n");
            break;
        }
        body += &text;
        fence = needed_fence;
    }
    let fence = "`".repeat(fence);
    format!("{fence}diff\n{body}{fence}\n")
}

fn code(text: &str) -> String {
    match longest_backticks(text) {
        _ if text.is_empty() => String::new(),
        0 => format!("`{text}`"),
        longest => format!("{0} {text} {0}", "`".repeat(longest + 1)),
    }
}

fn longest_backticks(text: &str) -> usize {
    let runs = text.split(|character| character != '`');
    runs.map(str::len).max().unwrap_or(0)
}
