//! Which whole numbers a chart gets as integers.
//!
//! Each is a float, as with `helm -f`, unless the chart then fails or garbles it. Only rendering
//! tells, so such a chart is rendered again. Any other is rendered once.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use anyhow::{Result, anyhow};

use super::misprints::Printed;
use super::values::{Input, WholeNumber};
use crate::interrupt;
use crate::object::Object;
use crate::stack::Release;

/// In the search for a render that does not fail. Halving finds one number among thousands in fewer.
const MOST_RENDERS: usize = 48;

/// What Go's templates say when they are given a float for an integer, or the reverse.
const TYPE_COMPLAINTS: [&str; 4] = [
    "float64",
    "int64",
    "incompatible types for comparison",
    "range can't iterate over",
];

/// A number that the chart cannot be given. The message has its path, and never its value.
#[derive(Debug)]
pub(super) struct Unfit(String);

impl fmt::Display for Unfit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Unfit {}

/// `render` gives its result with the objects in it. Also tells whether a number was passed as text.
pub(super) async fn render<T>(
    release: &Release,
    render: impl AsyncFn(Input) -> Result<(T, Vec<Object>)>,
) -> Result<(T, bool)> {
    let numbers = WholeNumber::all_of(release);
    if numbers.is_empty() {
        return Ok((render(Input::new(release, [].into_iter())).await?.0, false));
    }
    let too_long = (0..numbers.len()).filter(|index| !numbers[*index].fits_float());
    let search = Search {
        release,
        numbers: &numbers,
        render,
    };
    let first = search.without_failure(too_long.collect()).await?;
    let last = search.without_misprints(first).await?;
    let has_text = search.pick(&last.exact).any(|it| !it.can_be_integer());
    Ok((last.result, has_text))
}

/// Places in the list of a release's whole numbers.
type Group = BTreeSet<usize>;

struct Search<'a, F> {
    release: &'a Release,
    numbers: &'a [WholeNumber],
    render: F,
}

struct Render<T> {
    /// The numbers that were no floats.
    exact: Group,
    result: T,
    printed: Printed,
}

/// A group of numbers that may be to blame for a failure.
struct Lead {
    exact: Group,
    failure: String,
    group: Group,
}

impl<T, F: AsyncFn(Input) -> Result<(T, Vec<Object>)>> Search<'_, F> {
    fn pick(&self, group: &Group) -> impl Iterator<Item = &WholeNumber> {
        group.iter().map(|index| &self.numbers[*index])
    }

    fn those(&self, is_wanted: impl Fn(usize, &WholeNumber) -> bool) -> Group {
        let all = 0..self.numbers.len();
        all.filter(|index| is_wanted(*index, &self.numbers[*index]))
            .collect()
    }

    async fn attempt(&self, exact: &Group) -> Result<Render<T>> {
        let (result, objects) = (self.render)(Input::new(self.release, self.pick(exact))).await?;
        Ok(Render {
            exact: exact.clone(),
            result,
            printed: Printed::of(&objects),
        })
    }

    /// Adds to `exact` the numbers that the chart fails on. One is to blame if the failure changes
    /// when it becomes an integer.
    async fn without_failure(&self, exact: Group) -> Result<Render<T>> {
        let mut error = match self.attempt(&exact).await {
            Ok(render) => return Ok(render),
            Err(error) => error,
        };
        let mut leads = self.leads(&exact, format!("{error:#}"));
        // With more integers than the chart needs.
        let mut fallback: Option<Render<T>> = None;
        let mut tried = HashSet::new();
        while let Some(lead) = leads.pop().filter(|_| tried.len() < MOST_RENDERS) {
            interrupt::check()?;
            let exact = &lead.exact | &lead.group;
            if lead.group.is_empty() || !tried.insert(exact.clone()) {
                continue;
            }
            match self.attempt(&exact).await {
                Err(next) if format!("{next:#}") == lead.failure => {}
                Ok(render) if lead.group.len() == 1 => return Ok(render),
                Err(next) if lead.group.len() == 1 => {
                    leads.extend(self.leads(&exact, format!("{next:#}")));
                    // Past the numbers, the chart has something else to say.
                    if is_about_types(&error) && !is_about_types(&next) {
                        error = next;
                    }
                }
                outcome => {
                    fallback = outcome.ok().or(fallback);
                    leads.extend(halves(&lead.group).map(|group| Lead {
                        exact: lead.exact.clone(),
                        failure: lead.failure.clone(),
                        group,
                    }));
                }
            }
        }
        let all = &exact | &self.those(|_, it| it.can_be_integer());
        if fallback.is_none() && all != exact && !tried.contains(&all) {
            fallback = self.attempt(&all).await.ok();
        }
        fallback.ok_or_else(|| self.explain(error))
    }

    /// The likeliest is last: the numbers whose keys the failure quotes.
    fn leads(&self, exact: &Group, failure: String) -> Vec<Lead> {
        let floats = self.those(|index, it| it.can_be_integer() && !exact.contains(&index));
        let named = &floats & &self.named_in(&failure);
        // An integer that the chart objects to can only be made up for by what it is compared with.
        let groups = match failure.contains("int64") {
            true => vec![named],
            false => vec![floats, named],
        };
        let lead = |group| Lead {
            exact: exact.clone(),
            failure: failure.clone(),
            group,
        };
        groups.into_iter().map(lead).collect()
    }

    fn named_in(&self, failure: &str) -> Group {
        let words: HashSet<_> = failure
            .split(|it: char| !it.is_alphanumeric() && it != '_' && it != '-')
            .collect();
        self.those(|_, number| !number.key.is_empty() && words.contains(number.key.as_str()))
    }

    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        if !is_about_types(&error) {
            return error;
        }
        let named = self.named_in(&format!("{error:#}"));
        let suspects = self.those(|index, _| named.is_empty() || named.contains(&index));
        let sensitive = &suspects & &self.those(|_, it| it.is_sensitive);
        match (sensitive.is_empty(), named.is_empty()) {
            (false, _) => anyhow!(Unfit(format!(
                "the chart fails on a float, and a sensitive number cannot be passed as an integer: {}; \
                 write it in quotes if the chart takes text, or else as a value that is not sensitive",
                self.list(&sensitive)
            ))),
            (true, false) => error.context(format!(
                "the chart takes {} neither as a float nor as an integer",
                self.list(&named)
            )),
            (true, true) => error,
        }
    }

    fn list(&self, group: &Group) -> String {
        let paths: Vec<_> = self.pick(group).map(ToString::to_string).collect();
        paths.join(", ")
    }

    /// Adds to the exact numbers those that the chart garbles. What looks like a misprint may be the
    /// chart's own text, or that of an equal number, and then it stays when this one changes.
    async fn without_misprints(&self, mut best: Render<T>) -> Result<Render<T>> {
        let (mut met, mut stuck, mut groups) = (Group::new(), Group::new(), Vec::new());
        loop {
            let garbled = self.those(|index, number| {
                !best.exact.contains(&index) && best.printed.as_float(number.value) > 0
            });
            let new = &garbled - &met;
            met.extend(&new);
            groups.extend((!new.is_empty()).then_some(new));
            let Some(group) = groups.pop().map(|group| &group & &garbled) else {
                self.check(&best, &(&stuck & &garbled)).await?;
                return Ok(best);
            };
            let next = match group.len() {
                0 => continue,
                1 => self.without_failure(&best.exact | &group).await,
                _ => self.attempt(&(&best.exact | &group)).await,
            };
            interrupt::check()?;
            let mended = |next: &Render<T>, value| {
                (best.printed.as_float(value)).saturating_sub(next.printed.as_float(value))
            };
            // Equal numbers must account for a misprint each.
            let is_needed = |next: &Render<T>, number: &WholeNumber| {
                let equals = self.pick(&group).filter(|it| it.value == number.value);
                mended(next, number.value) >= equals.count()
            };
            match next {
                Ok(next) if self.pick(&group).all(|it| mended(&next, it.value) == 0) => {}
                Ok(next)
                    if self.pick(&group).all(|it| is_needed(&next, it))
                        && self.is_harmless(&group, &best.printed, &next.printed) =>
                {
                    best = next;
                }
                _ if group.len() == 1 => stuck.extend(group),
                _ => groups.extend(halves(&group)),
            }
        }
    }

    /// Text must not take a number's place where the chart had it right, as `toYaml` does.
    fn is_harmless(&self, group: &Group, before: &Printed, after: &Printed) -> bool {
        let all: Vec<_> = self.numbers.iter().map(|it| it.value).collect();
        let mut as_text = self.pick(group).filter(|it| !it.can_be_integer());
        after.for_lack_of_floats() <= before.for_lack_of_floats()
            && as_text.all(|it| before.is_respelt_in(after, it.value, &all))
    }

    /// Refuses the numbers that are still garbled. Those among `floats` could not be made exact, so
    /// another float in their place tells whether a misprint is theirs.
    async fn check(&self, last: &Render<T>, floats: &Group) -> Result<()> {
        let mut stuck = self.those(|index, number| {
            last.exact.contains(&index) && last.printed.as_integer(number.value) > 0
        });
        for (index, number) in floats.iter().zip(self.pick(floats)) {
            let input = Input::new(&number.changed_in(self.release), self.pick(&last.exact));
            let stays = (self.render)(input).await.is_ok_and(|(_, objects)| {
                Printed::of(&objects).as_float(number.value) >= last.printed.as_float(number.value)
            });
            interrupt::check()?;
            stuck.extend((!stays).then_some(*index));
        }
        if stuck.is_empty() {
            return Ok(());
        }
        let remedy = match self.pick(&stuck).any(|it| it.is_sensitive) {
            true => "write it in quotes, or as a value that is not sensitive",
            false => "correct the chart's template, or set the garbled field with a patch",
        };
        Err(anyhow!(Unfit(format!(
            "the chart garbles the whole number {}, as in `1e+06` or `%!d(...)`, \
             and no form in which it can be passed suits all of its uses; {remedy}",
            self.list(&stuck)
        ))))
    }
}

fn is_about_types(error: &anyhow::Error) -> bool {
    let message = format!("{error:#}");
    TYPE_COMPLAINTS.iter().any(|it| message.contains(it))
}

fn halves(group: &Group) -> [Group; 2] {
    let middle = group.len() / 2;
    [
        group.iter().skip(middle).copied().collect(),
        group.iter().take(middle).copied().collect(),
    ]
}
