// SPDX-License-Identifier: GPL-2.0

//! Which node descriptions a typed name stands for.

use std::fmt;

/// Straight quotes, and those that a word processor or a wiki makes of them.
pub(super) const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// Returns `text` without the blanks and quotes that came along when it was pasted.
pub(super) fn unquote(text: &str) -> &str {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let inside = |&(open, close): &(char, char)| text.strip_prefix(open)?.strip_suffix(close);
    QUOTES.iter().find_map(inside).unwrap_or(text).trim()
}

/// Returns the characters of `text` in lower case, with one space after each word.
fn folded(text: &str) -> impl Iterator<Item = char> + '_ {
    let words = text.split_whitespace();
    words.flat_map(|word| word.chars().flat_map(char::to_lowercase).chain([' ']))
}

fn alike(one: &str, other: &str) -> bool {
    folded(one).eq(folded(other))
}

/// Returns `node7` of rdma-ndd's `node7 mlx5_0`, and `leaf3` of a managed switch's
/// `MF0;leaf3:MQM8700/U1`.
fn host_part(description: &str) -> &str {
    let word = description.split_whitespace().next().unwrap_or_default();
    let managed = word.split_once(';').and_then(|(_, r)| r.split_once(':'));
    managed.map_or(word, |(host, _)| host)
}

/// Returns what a name has in common with every description that it fits: the first label of the
/// host part. An index under that spares a long list of names a search of all nodes for each.
pub(super) fn index_key(text: &str) -> String {
    folded(host_part(text).split('.').next().unwrap_or_default()).collect()
}

/// How well a name fits a description. The best comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    /// But for case and spacing.
    Whole,
    Host,
    /// The host part, where just one of the two has a domain.
    ShortHost,
}

/// A name as it was typed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(String);

impl Name {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn fit(&self, description: &str) -> Option<Fit> {
        let (typed, host) = (self.0.trim_end_matches('.'), host_part(description));
        let short_is = |long: &str, other| {
            let word = !long.contains(char::is_whitespace);
            word && long.split_once('.').is_some_and(|(s, _)| alike(s, other))
        };
        match () {
            () if self.0 == description => Some(Fit::Exact),
            () if alike(&self.0, description) => Some(Fit::Whole),
            () if alike(typed, host) => Some(Fit::Host),
            () if short_is(typed, host) || short_is(host, typed) => Some(Fit::ShortHost),
            () => None,
        }
    }

    /// Returns those of `named` whose descriptions this name fits best.
    pub fn select<T, D: AsRef<str>>(&self, named: impl IntoIterator<Item = (T, D)>) -> Vec<T> {
        let fit = |(item, description): (T, D)| Some((self.fit(description.as_ref())?, item));
        let fitting: Vec<_> = named.into_iter().filter_map(fit).collect();
        let best = fitting.iter().map(|(fit, _)| *fit).min();
        let chosen = fitting.into_iter().filter(|(fit, _)| Some(*fit) == best);
        chosen.map(|(_, item)| item).collect()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
