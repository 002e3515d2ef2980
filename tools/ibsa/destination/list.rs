// SPDX-License-Identifier: GPL-2.0

//! Several destinations in one word: comma lists, and Slurm's host lists such as `node[01-64,70]`.
//!
//! The crates for host lists either expand a list before its length can be checked, or lose the
//! zeros of `01`.

use super::Destination;
use anyhow::{anyhow, ensure, Result};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    str::FromStr,
};

/// The most destinations of one command. A subnet has fewer than half as many LIDs.
pub const MAX_DESTINATIONS: u64 = 100_000;

const FORM: &str = "expected a host list such as node[01-64,70] or node1,node2";

/// Numbers, and the number of digits to pad them to.
type Numbers = (RangeInclusive<u32>, usize);

#[derive(Clone, Debug)]
enum Item {
    One(Destination),
    /// Each pair of brackets with the text before it, and then the text after the last.
    Pattern(Vec<(String, Vec<Numbers>)>, String),
}

/// One argument's destinations. Patterns are expanded only once all of them have been counted.
#[derive(Clone, Debug)]
pub struct List(Vec<Item>);

/// Splits at the commas outside brackets.
fn split(text: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let items = text.split(move |c| {
        inside = c == '[' || (inside && c != ']');
        c == ',' && !inside
    });
    items.map(str::trim)
}

fn read_numbers(text: &str) -> Option<Numbers> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let number = |digits: &str| {
        let is_plain = digits.len() <= 10 && !digits.starts_with('+');
        digits.parse().ok().filter(|_| is_plain)
    };
    let range = number(first)?..=number(last)?;
    (!range.is_empty()).then_some((range, first.len()))
}

fn read_pattern(mut text: &str) -> Option<Item> {
    let mut brackets = Vec::new();
    while let Some((before, rest)) = text.split_once('[') {
        let (inside, after) = rest.split_once(']')?;
        let numbers: Option<_> = inside.split(',').map(read_numbers).collect();
        brackets.push((before.to_owned(), numbers?));
        text = after;
    }
    let is_balanced = !text.contains(']') && brackets.iter().all(|(it, _)| !it.contains(']'));
    is_balanced.then(|| Item::Pattern(brackets, text.into()))
}

impl FromStr for List {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        // A quoted or spaced text is one node description, whatever else is in it.
        if super::name::unquote(text) != text
            || split(text).any(|it| it.contains(char::is_whitespace))
        {
            return Ok(Self(vec![Item::One(text.parse()?)]));
        }
        let is_list = split(text).nth(1).is_some();
        let read = |item: &str| match item.parse::<Destination>() {
            // No LID is written so, but a part of 1,024 is.
            Ok(_)
                if is_list
                    && item.len() == 3
                    && item.starts_with('0')
                    && item.parse::<u8>().is_ok() =>
            {
                Err(FORM.into())
            }
            Ok(Destination::Name(_)) | Err(_) if item.contains(['[', ']']) => {
                read_pattern(item).ok_or(FORM.into())
            }
            Ok(Destination::Name(_)) if item.contains(['{', '}', '*']) => Err(FORM.into()),
            destination => destination.map(Item::One),
        };
        // Lustre joins the NIDs of failover servers with colons.
        let items = split(text)
            .filter(|item| !is_list || !item.is_empty())
            .flat_map(|item| {
                let nids = item
                    .split(":/")
                    .next()
                    .filter(|nids| nids.matches('@').count() > 1);
                nids.map_or(vec![item], |nids| nids.split(':').collect())
            });
        let items: Vec<_> = items.map(read).collect::<Result<_, String>>()?;
        match items.is_empty() {
            true => Err(FORM.into()),
            false => Ok(Self(items)),
        }
    }
}

impl Item {
    fn count(&self) -> u64 {
        let Self::Pattern(brackets, _) = self else {
            return 1;
        };
        let size = |(range, _): &Numbers| u64::from(range.end() - range.start()) + 1;
        let sizes = brackets.iter().map(|(_, all)| all.iter().map(size).sum());
        sizes.fold(1, u64::saturating_mul)
    }

    fn expand(&self) -> Result<Vec<Destination>> {
        let (brackets, end) = match self {
            Self::One(destination) => return Ok(vec![destination.clone()]),
            Self::Pattern(brackets, end) => (brackets, end),
        };
        let mut names = vec![String::new()];
        for (before, all) in brackets {
            let mut longer = Vec::new();
            for name in &names {
                for (range, width) in all {
                    longer.extend(range.clone().map(|n| format!("{name}{before}{n:0width$}")));
                }
            }
            names = longer;
        }
        let read = |name: String| {
            let name = name + end;
            name.parse().map_err(|why| anyhow!("{name}: {why}"))
        };
        names.into_iter().map(read).collect()
    }
}

/// Returns the destinations of all `lists`, in their order.
pub fn expand(lists: &[List]) -> Result<Vec<Destination>> {
    let items = || lists.iter().flat_map(|list| &list.0);
    ensure!(
        items().map(Item::count).fold(0, u64::saturating_add) <= MAX_DESTINATIONS,
        "the list has more than {MAX_DESTINATIONS} destinations"
    );
    Ok(items()
        .map(Item::expand)
        .collect::<Result<Vec<_>>>()?
        .concat())
}

/// Folds names into a host list: `host3`, `host4` and `host5` into `host[3-5]`.
pub fn fold<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    // By the text before the last number: that number's count of digits, and its value.
    let mut groups: BTreeMap<String, BTreeSet<(usize, u32)>> = BTreeMap::new();
    let mut others = BTreeSet::new();
    for name in names {
        let name = name.as_ref();
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let digits = &name[prefix.len()..];
        // The digits of a GUID or a GID are not decimal.
        let is_decimal = !name.contains(':') && !name.starts_with("0x");
        match digits.parse().ok().filter(|_| is_decimal) {
            Some(n) => groups
                .entry(prefix.into())
                .or_default()
                .insert((digits.len(), n)),
            None => others.insert(name.to_owned()),
        };
    }
    let fold_group = |(prefix, numbers): (String, BTreeSet<(usize, u32)>)| {
        let mut runs: Vec<(usize, u32, u32)> = Vec::new();
        for &(digits, n) in &numbers {
            match runs.last_mut() {
                Some((width, _, last))
                    if last.checked_add(1) == Some(n)
                        && format!("{n:0width$}", width = *width).len() == digits =>
                {
                    *last = n
                }
                _ => runs.push((digits, n, n)),
            }
        }
        let run = |&(width, first, last): &(usize, u32, u32)| match first == last {
            true => format!("{first:0width$}"),
            false => format!("{first:0width$}-{last:0width$}"),
        };
        let runs = Vec::from_iter(runs.iter().map(run)).join(",");
        match numbers.len() {
            1 => prefix + &runs,
            _ => format!("{prefix}[{runs}]"),
        }
    };
    Vec::from_iter(groups.into_iter().map(fold_group).chain(others)).join(",")
}
