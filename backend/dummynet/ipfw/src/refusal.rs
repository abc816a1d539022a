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
    /// That file is a trace, which the client may have to convert.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_trace: bool,
    /// The engine runs, but the thread of the topology that was asked did not answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stalled: bool,
}

impl Status {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal {
            status: self as u8,
            message: message.into(),
            command: None,
            file: None,
            is_trace: false,
            stalled: false,
        }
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
    let excess = word.chars().count().saturating_sub(LONGEST);
    // Of a path, the end tells most.
    let (skipped, before, after) = match excess {
        0 => (0, "", ""),
        _ if word.contains('/') => (excess, "...", ""),
        _ => (0, "", "..."),
    };
    let kept: String = word.chars().skip(skipped).take(LONGEST).flat_map(char::escape_debug).collect();
    let text = format!("{before}{kept}{after}");
    if text.is_empty() { "''".into() } else { text }
}
