//! What a sliver's packets are known by, and how much of the engine they may use.

use std::fmt;
use std::num::NonZeroU32;

use crate::refusal::shown;
use crate::words::Words;
use crate::{Refusal, Status, fields, units};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identity {
    Uid(u32),
    /// The inode number of its directory. It takes in the cgroups below.
    Cgroup(u64),
    /// The node's end of the link to a container.
    Interface(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// Bytes that the engine holds for it.
    pub memory: u64,
    /// Bytes that its pipes have spilled.
    pub spill: u64,
    /// Segments a second.
    pub rate: Option<NonZeroU32>,
}

impl Default for Quota {
    fn default() -> Self {
        Self { memory: 256 << 20, spill: u64::MAX, rate: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SliverConfig {
    /// Without one, the sliver has only its runs.
    pub identity: Option<Identity>,
    pub quota: Quota,
}

impl SliverConfig {
    pub(crate) fn parse(words: &mut Words) -> Result<Self, Refusal> {
        let mut config = Self::default();
        while let Some(word) = words.next() {
            match word {
                "uid" | "cgroup" | "interface" if config.identity.is_some() => {
                    return Err(Status::Usage.because(format!("{word}: a sliver has one identity; keep one")));
                }
                "uid" => config.identity = Some(Identity::Uid(words.number("a uid", 0..=u32::MAX - 1)?)),
                "cgroup" => config.identity = Some(Identity::Cgroup(cgroup(words)?)),
                "interface" => config.identity = Some(Identity::Interface(interface(words)?)),
                "memory" | "spill" => {
                    let size = words.require("a size")?;
                    let refuse = |cause| Status::BadValue.because(format!("{word} {}: {cause}", shown(size)));
                    let Quota { memory, spill, .. } = &mut config.quota;
                    *if word == "spill" { spill } else { memory } = units::size(size).map_err(refuse)?;
                }
                "pps" => config.quota.rate = NonZeroU32::new(words.number("packets a second", 0..=u32::MAX)?),
                _ => {
                    let known = "write uid, cgroup, interface, memory, spill or pps";
                    return Err(Status::Usage.because(format!("{}: unknown setting of a sliver; {known}", shown(word))));
                }
            }
        }
        Ok(config)
    }
}

pub(crate) fn cgroup(words: &mut Words) -> Result<u64, Refusal> {
    let word = words.require("a cgroup's id")?;
    word.parse()
        .map_err(|_| Status::BadValue.because(format!("{}: expected the inode number of a cgroup", shown(word))))
}

fn interface(words: &mut Words) -> Result<String, Refusal> {
    let name = words.require("an interface")?;
    if name == "lo" || !fields::is_interface_name(name) {
        return Err(
            Status::BadValue.because(format!("{}: expected the interface that leads to a container", shown(name)))
        );
    }
    Ok(name.into())
}

impl fmt::Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Uid(uid) => write!(out, "uid {uid}"),
            Self::Cgroup(id) => write!(out, "cgroup {id}"),
            Self::Interface(name) => write!(out, "interface {name}"),
        }
    }
}

/// Each setting that is not at its default, after a blank.
impl fmt::Display for SliverConfig {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Quota { memory, spill, rate } = self.quota;
        let stated = [
            self.identity.as_ref().map(Identity::to_string),
            (memory != Quota::default().memory).then(|| format!("memory {memory}B")),
            (spill != Quota::default().spill).then(|| format!("spill {spill}B")),
            rate.map(|rate| format!("pps {rate}")),
        ];
        stated.into_iter().flatten().try_for_each(|setting| write!(out, " {setting}"))
    }
}
