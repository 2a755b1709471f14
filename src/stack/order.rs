//! Puts things after what they depend on.

use std::collections::{HashMap, HashSet};
use std::fmt;

/// Names of which each depends on the next. The last is the first again.
#[derive(Debug, PartialEq)]
pub struct Cycle(pub Vec<String>);

impl fmt::Display for Cycle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "dependency cycle: {}", self.0.join(" -> "))
    }
}

impl std::error::Error for Cycle {}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Pending,
    OnPath,
    Placed(usize),
}

/// Keeps the given order where dependencies allow it. `edges` gives an item's name and the names
/// that it depends on, of which those that no item has are passed over.
pub fn order<T>(items: Vec<T>, edges: impl Fn(&T) -> (&str, &[String])) -> Result<Vec<T>, Cycle> {
    let nodes: Vec<_> = items.iter().map(&edges).collect();
    let index_of: HashMap<_, _> = (nodes.iter().enumerate())
        .map(|(index, (name, _))| (*name, index))
        .collect();
    let mut visits = vec![Visit::Pending; nodes.len()];
    let mut placed = 0;
    for start in 0..nodes.len() {
        if visits[start] != Visit::Pending {
            continue;
        }
        visits[start] = Visit::OnPath;
        let mut path = vec![(start, nodes[start].1.iter())];
        while let Some((current, dependencies)) = path.last_mut() {
            match dependencies.find_map(|name| index_of.get(name.as_str()).copied()) {
                None => {
                    visits[*current] = Visit::Placed(placed);
                    placed += 1;
                    path.pop();
                }
                Some(next) if visits[next] == Visit::Pending => {
                    visits[next] = Visit::OnPath;
                    path.push((next, nodes[next].1.iter()));
                }
                Some(next) if visits[next] == Visit::OnPath => {
                    let walked = path.iter().map(|(index, _)| *index);
                    let cycle = walked.skip_while(|index| *index != next).chain([next]);
                    return Err(Cycle(cycle.map(|index| nodes[index].0.into()).collect()));
                }
                Some(_) => {}
            }
        }
    }
    let mut ranked: Vec<_> = visits.into_iter().zip(items).collect();
    ranked.sort_by_key(|(visit, _)| match visit {
        Visit::Placed(rank) => *rank,
        _ => usize::MAX,
    });
    Ok(ranked.into_iter().map(|(_, item)| item).collect())
}

/// Whether `from` is `to`, or depends on it through any number of others.
pub fn reaches<'a>(from: &'a str, to: &str, depends_on: impl Fn(&str) -> &'a [String]) -> bool {
    let mut seen = HashSet::new();
    let mut pending = vec![from];
    while let Some(name) = pending.pop() {
        if name == to {
            return true;
        }
        if seen.insert(name) {
            pending.extend(depends_on(name).iter().map(String::as_str));
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(graph: &[(&'static str, &str)]) -> Result<String, Cycle> {
        let items: Vec<(&str, Vec<String>)> = (graph.iter())
            .map(|(name, needs)| (*name, needs.chars().map(String::from).collect()))
            .collect();
        let items = order(items, |(name, needs)| (name, needs))?;
        Ok(items.into_iter().map(|(name, _)| name).collect())
    }

    #[test]
    fn moves_only_what_dependencies_demand() {
        let graph = [("a", "cz"), ("b", ""), ("c", "d"), ("d", ""), ("e", "ad")];
        assert_eq!(sorted(&graph).unwrap(), "dcabe");
    }

    #[test]
    fn a_cycle_is_a_path_without_what_leads_to_it() {
        let cycle = sorted(&[("a", "b"), ("b", "c"), ("c", "b")]).unwrap_err();
        assert_eq!(cycle.to_string(), "dependency cycle: b -> c -> b");
        assert_eq!(sorted(&[("a", "a")]).unwrap_err().0, ["a", "a"]);
    }
}
