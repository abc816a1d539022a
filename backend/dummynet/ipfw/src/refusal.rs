//! Why a command was not carried out.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The exit statuses of the original ipfw.
#[derive(Clone, Copy, Debug)]
pub enum Status {
    Pipe = 1,
    Usage = 64,
    BadValue = 65,
    UnknownHost = 68,
    Unavailable = 69,
    Table = 71,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub status: u8,
    pub message: String,
    /// Which of a request's commands.
    pub command: Option<usize>,
    /// A file that the request must bring along.
    #[serde(default)]
    pub file: Option<String>,
}

impl Status {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { status: self as u8, message: message.into(), command: None, file: None }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

/// A user's word, made short and harmless enough to print.
pub(crate) fn shown(word: &str) -> String {
    const LONGEST: usize = 48;
    let mut text: String = word.chars().take(LONGEST).flat_map(char::escape_debug).collect();
    if word.chars().nth(LONGEST).is_some() {
        text.push_str("...");
    }
    if text.is_empty() { "''".into() } else { text }
}
