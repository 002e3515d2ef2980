// SPDX-License-Identifier: GPL-2.0

//! Printing. Commands make JSON values, and the text for people is derived from those, so the
//! two cannot disagree and everything from the fabric passes one escape.

use anyhow::Result;
use sa::record::Description;
use serde_json::{json, Value};
use std::{
    borrow::Borrow,
    io::{self, BufWriter, Write},
    iter,
    process::ExitCode,
};

/// Returns a node description as text.
pub fn description(description: &Description) -> String {
    String::from_utf8_lossy(description.as_bytes()).into()
}

/// Returns whether a terminal would obey `c` rather than show it: controls, line separators and
/// what changes the direction of text. XML, and so a graph's SVG, also forbids U+FFFE and U+FFFF.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
        )
        || matches!(c, '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Returns `text` fit for a terminal.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !is_active(c) => escaped.push(c),
            '\0'..='\u{ff}' => escaped += &format!("\\x{:02x}", u32::from(c)),
            _ => escaped.extend(c.escape_unicode()),
        }
    }
    escaped
}

/// Returns `value` as a line of JSON. `serde_json` leaves what is active above U+001F as it is.
pub fn to_json(value: &Value) -> String {
    let mut line = String::new();
    for c in value.to_string().chars() {
        match is_active(c) {
            true => line += &format!("\\u{:04x}", u32::from(c)),
            false => line.push(c),
        }
    }
    line + "\n"
}

/// Returns a rate in Gb/s, as an integer where it is one.
pub fn gbps(mbps: Option<u32>) -> Value {
    match mbps {
        Some(mbps) if mbps % 1000 == 0 => json!(mbps / 1000),
        _ => json!(mbps.map(|mbps| f64::from(mbps) / 1000.0)),
    }
}

/// Returns `first` with the keys of `second` after its own.
pub fn merge(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}

/// Returns the value under `key` as people read it. The key decides its unit and its base.
pub fn text(key: &str, value: &Value) -> String {
    match (value, value.as_u64()) {
        (Value::Null, _) => "-".into(),
        (Value::Bool(flag), _) => if *flag { "yes" } else { "no" }.into(),
        (Value::String(text), _) => escape(text),
        _ if key.ends_with("_gbps") => format!("{value} Gb/s"),
        (_, Some(ms)) if key.ends_with("_ms") => format!("{:.1} s", ms as f64 / 1000.0),
        (_, Some(us)) if key.ends_with("_us") => format!("{us} µs"),
        (_, Some(seconds)) if key.ends_with("_s") => format!("{seconds} s"),
        (_, Some(number)) => match key {
            "pkey" | "for_pkey" | "mlid" => format!("{number:#06x}"),
            "qkey" => format!("{number:#010x}"),
            "width" => format!("{number}x"),
            _ => number.to_string(),
        },
        _ => escape(&value.to_string()),
    }
}

/// Returns `key` without the unit that [`text`] puts after its value.
pub fn label(key: &str) -> &str {
    let mut units = ["_gbps", "_ms", "_us", "_s"].into_iter();
    units.find_map(|unit| key.strip_suffix(unit)).unwrap_or(key)
}

fn widen(widths: &mut Vec<usize>, row: &[String]) {
    widths.resize(widths.len().max(row.len()), 0);
    for (width, cell) in widths.iter_mut().zip(row) {
        *width = cell.chars().count().max(*width);
    }
}

fn line<'a>(cells: impl Iterator<Item = (&'a String, &'a usize)>) -> String {
    let cells = cells.map(|(cell, width)| format!("{cell:width$}"));
    cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
}

/// Returns rows as lines with aligned columns.
pub fn align(rows: &[Vec<String>]) -> String {
    let mut widths = Vec::new();
    rows.iter().for_each(|row| widen(&mut widths, row));
    let lines = rows.iter().map(|row| line(row.iter().zip(&widths)));
    lines.collect()
}

/// Returns the lines of a table of `columns`, less those that are empty or "no" in every row.
///
/// The rows are made twice, to measure them and to print them, so that none need be kept.
pub fn table_lines<'a, R: Borrow<Value>, I: Iterator<Item = R> + 'a>(
    rows: impl Fn() -> I,
    columns: &'a [&str],
) -> impl Iterator<Item = String> + 'a {
    let cells = |row: &Value| Vec::from_iter(columns.iter().map(|&key| text(key, &row[key])));
    let titles = Vec::from_iter(columns.iter().map(|key| label(key).to_uppercase()));
    let mut shown = vec![rows().next().is_none(); columns.len()];
    let mut widths = Vec::new();
    widen(&mut widths, &titles);
    for row in rows() {
        let row = row.borrow();
        widen(&mut widths, &cells(row));
        for (shown, &key) in shown.iter_mut().zip(columns) {
            *shown |= !matches!(row[key], Value::Null | Value::Bool(false));
        }
    }
    let rows = iter::once(titles).chain(rows().map(move |row| cells(row.borrow())));
    rows.map(move |row| {
        let cells = row.iter().zip(&widths).zip(&shown);
        line(cells.filter_map(|(cell, shown)| shown.then_some(cell)))
    })
}

/// Returns [`table_lines`] as one text.
pub fn table(rows: &[Value], columns: &[&str]) -> String {
    table_lines(|| rows.iter(), columns).collect()
}

/// Returns the pieces of a JSON array.
pub fn json_array(items: impl Iterator<Item = Value>) -> impl Iterator<Item = String> {
    let commas = iter::once("").chain(iter::repeat(","));
    let items = commas.zip(items);
    let items = items.map(|(comma, item)| comma.to_owned() + to_json(&item).trim_end());
    iter::once("[".into()).chain(items).chain(["]".into()])
}

/// Returns a line for each key of `object` that has a value.
pub fn fields(object: &Value) -> String {
    let known = object
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null());
    let lines = known.map(|(key, value)| vec![label(key).into(), text(key, value)]);
    align(&lines.collect::<Vec<_>>())
}

/// Tells the user something that is no result.
pub fn note(message: &str) {
    // If standard error is gone, there is nobody left to tell.
    let _ = io::stderr().write_all(format!("ibsa: {}\n", escape(message)).as_bytes());
}

/// Standard output and standard error, and whether anything has failed.
pub struct Output {
    json: bool,
    printed: bool,
    failed: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            printed: false,
            failed: false,
        }
    }

    /// Prints text that is already fit for a terminal.
    pub fn write(&mut self, text: &str) -> Result<()> {
        self.printed = true;
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    /// Like [`Self::write`], for a text that is too large to keep.
    pub fn stream(&mut self, mut pieces: impl Iterator<Item = String>) -> Result<()> {
        self.printed = true;
        let mut out = BufWriter::new(io::stdout().lock());
        pieces.try_for_each(|piece| out.write_all(piece.as_bytes()))?;
        Ok(out.flush()?)
    }

    /// Prints `value` as JSON, or as `render` words it.
    pub fn show(&mut self, value: &Value, render: impl FnOnce(&Value) -> String) -> Result<()> {
        self.write(&if self.json {
            to_json(value)
        } else {
            render(value)
        })
    }

    /// Like [`Self::show`], with an empty line between texts.
    pub fn block(&mut self, value: &Value, render: impl FnOnce(&Value) -> String) -> Result<()> {
        let gap = if self.printed { "\n" } else { "" };
        self.show(value, |value| gap.to_owned() + &render(value))
    }

    /// Prints an array, or a table of its `columns`.
    pub fn list(&mut self, rows: Vec<Value>, columns: &[&str]) -> Result<()> {
        self.long_list(|| rows.iter().cloned(), columns)
    }

    /// Like [`Self::list`], a row at a time. As JSON values, rows take many times their own size.
    pub fn long_list<I: Iterator<Item = Value>>(
        &mut self,
        rows: impl Fn() -> I,
        columns: &[&str],
    ) -> Result<()> {
        match self.json {
            true => self.stream(json_array(rows()).chain(["\n".into()])),
            false => self.stream(table_lines(rows, columns)),
        }
    }

    /// Prints `value` if the output is JSON.
    pub fn json_only(&mut self, value: &Value) -> Result<()> {
        match self.json {
            true => self.write(&to_json(value)),
            false => Ok(()),
        }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    /// Prints how many things a request affected.
    pub fn count(&mut self, count: u32, what: &str) -> Result<()> {
        self.show(&json!({ "count": count }), |_| format!("{what}: {count}\n"))
    }

    /// Tells the user something that is no result.
    pub fn note(&self, message: &str) {
        note(message);
    }

    /// Reports a failure. A reader that has seen enough, such as `head`, is none.
    pub fn fail(&mut self, error: &anyhow::Error) {
        let kind = error.downcast_ref().map(io::Error::kind);
        if kind != Some(io::ErrorKind::BrokenPipe) {
            self.failed = true;
            self.note(&format!("{error:#}"));
        }
    }

    pub fn status(&self) -> ExitCode {
        u8::from(self.failed).into()
    }
}
