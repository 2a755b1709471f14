//! A plan for a terminal. The overview comes last, where it is still on the screen at the question.

use console::{Style, style};

use super::overview::{HEADINGS, totals};
use super::{Action, Detail, Line, Room, View, objects};
use crate::plan::ObjectChange;
use crate::ui::{escape, table};

impl View<'_> {
    pub(crate) fn text(&self, colour: bool) -> String {
        let bold = |text: &str| style(text.to_owned()).bold().force_styling(colour);
        let mut text = String::new();
        for (cluster, sections) in self.sections() {
            let heading = format!("Cluster {} ({})", cluster.name, cluster.platform);
            text += &format!("{}\n", bold(&escape::line(&heading)));
            text.extend(super::target(cluster).map(|it| format!("  # {it}\n")));
            for section in sections {
                text += &format!("  {}\n", bold(&section.title));
                text.extend(section.lines.iter().map(|line| line.text(2, colour)));
            }
            text += &format!("  {}\n\n", totals(cluster));
        }
        if !self.plan.has_work() {
            return text.trim_end().to_owned();
        }
        let headings = HEADINGS.map(str::to_uppercase);
        text += &table(headings.each_ref().map(String::as_str), self.rows());
        let restarts = self.restarts();
        if !restarts.is_empty() {
            text += &format!("\n{}\n", bold("Restarted"));
            text.extend(restarts.iter().map(|line| line.text(1, colour)));
        }
        let losses = self.losses();
        if !losses.is_empty() {
            text += &format!("\n{}\n", bold("Deleted or replaced").red());
            text.extend(losses.iter().map(|line| line.text(1, colour)));
        }
        text += "\n";
        if self.plan.clusters.len() > 1 {
            for cluster in &self.plan.clusters {
                text += &format!("Digest of {}: {}\n", cluster.name, cluster.digest());
            }
        }
        text + &format!("Digest: {}", self.plan.digest())
    }
}

/// As a plan shows one component's.
pub(crate) fn changes_text(changes: &[ObjectChange], detail: Detail) -> String {
    let lines = objects::lines(changes, detail, Room::Ample);
    lines.iter().map(|line| line.text(1, false)).collect()
}

impl Line {
    fn text(&self, margin: usize, colour: bool) -> String {
        let (sign, look) = match self.action {
            Some(Action::Create) => ("+ ", Style::new().green()),
            Some(Action::Update) => ("~ ", Style::new().yellow()),
            Some(Action::Replace) => ("-/+ ", Style::new().red().bold()),
            Some(Action::Delete) => ("- ", Style::new().red()),
            None => ("", Style::new()),
        };
        let look = look.force_styling(colour);
        let content = look.apply_to(format!("{sign}{}", self.text));
        let indent = 2 * (margin + self.depth);
        format!("{:indent$}{content}\n", "")
    }
}
