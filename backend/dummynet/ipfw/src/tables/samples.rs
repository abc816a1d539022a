//! A distribution as a list of numbers in any unit and order. netem's `.dist` files are such lists.

use super::lines;
use crate::refusal::shown;

const MAX_VALUES: usize = 65_536;
const LARGEST: f64 = 1e18;

/// Returns them sorted.
pub(super) fn parse(text: &str) -> Result<Vec<f64>, String> {
    let mut values = Vec::new();
    for (number, line) in lines(text) {
        for word in line.split_whitespace() {
            let value = word.parse::<f64>().ok().filter(|value| value.abs() <= LARGEST).ok_or_else(|| {
                format!(
                    "line {number}: {} is not a number; write numbers such as 12.5, with blanks or line breaks between",
                    shown(word)
                )
            })?;
            if values.len() == MAX_VALUES {
                return Err(format!("line {number}: the limit is {MAX_VALUES} values; keep a sample of them"));
            }
            // Seven digits are more than a table can tell apart, and keep the canonical text within a file's limit.
            values.push(format!("{:.6e}", value + 0.0).parse().unwrap_or(value));
        }
    }
    values.sort_by(f64::total_cmp);
    Ok(values)
}

pub(super) fn text(sorted: &[f64]) -> String {
    let shortest = |value: &f64| [format!("{value}\n"), format!("{value:e}\n")].into_iter().min_by_key(String::len);
    sorted.iter().filter_map(shortest).collect()
}
