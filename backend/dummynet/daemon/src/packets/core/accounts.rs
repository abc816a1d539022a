//! What each owner may still use: bytes held and spilled, and segments a second. No I/O.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dummynet_model::{MILLISECOND, Nanos, SECOND};
use ipfw::Quota;
use rustc_hash::FxHashMap;

use crate::kernel::abi::OwnerId;

pub(crate) const DEFAULT_NODE_MEMORY: u64 = 2 << 30;
/// How far an owner may run ahead of its rate, as TCP does with each window.
const BURST: Nanos = 100 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shortage {
    /// The owner is past a limit of its own.
    Quota,
    /// A qdisc of the node had no room, after the packet was re-injected.
    RealQueue,
    Machine,
}

#[derive(Default)]
struct Account {
    quota: Quota,
    held: u64,
    spilled: u64,
    /// The part of `held` that is spools' chunks.
    buffered: u64,
    /// The time until which the segments so far would have lasted, at the owner's rate.
    paid_until: Nanos,
    carry: u64,
}

pub(crate) struct Accounts {
    by_owner: FxHashMap<OwnerId, Account>,
    held: u64,
    /// What the other threads of its [`Pool`] held at the last exchange, and what this one had reported.
    held_elsewhere: u64,
    pooled: u64,
    pub node_memory: u64,
}

/// What several threads hold together.
pub(crate) struct Pool(AtomicU64);

impl Pool {
    pub(crate) const fn new() -> Self {
        Self(AtomicU64::new(0))
    }
}

impl Default for Accounts {
    fn default() -> Self {
        Self { by_owner: FxHashMap::default(), held: 0, held_elsewhere: 0, pooled: 0, node_memory: DEFAULT_NODE_MEMORY }
    }
}

impl Accounts {
    /// Tells the pool what this thread holds, and learns what the other threads hold.
    pub(crate) fn exchange_with(&mut self, pool: &Pool) {
        let before = std::mem::replace(&mut self.pooled, self.held);
        self.held_elsewhere = pool.0.fetch_add(self.held.wrapping_sub(before), Relaxed) - before;
    }

    /// Withdraws this thread's part from the pool, as the thread ends.
    pub(crate) fn leave(&mut self, pool: &Pool) {
        pool.0.fetch_sub(std::mem::take(&mut self.pooled), Relaxed);
    }

    pub(crate) fn set_quota(&mut self, owner: OwnerId, quota: Quota) {
        let account = self.by_owner.entry(owner).or_default();
        *account = Account { quota, paid_until: 0, carry: 0, ..*account };
        if account.held + account.spilled == 0 && quota == Quota::default() {
            self.by_owner.remove(&owner);
        }
    }

    /// Charges for a packet, or says why not. An owner may hold no more than is still free, so a few cannot take it
    /// all. `metered` is its segments, if it is for one of the owner's pipes. Others are only passing, and meet no
    /// quota.
    pub(crate) fn admit(
        &mut self,
        now: Nanos,
        owner: OwnerId,
        bytes: u64,
        metered: Option<u32>,
    ) -> Result<(), Shortage> {
        let account = self.by_owner.entry(owner).or_default();
        if metered.is_some() && (account.held + bytes > account.quota.memory || account.paid_until > now + BURST) {
            return Err(Shortage::Quota);
        }
        if account.held + bytes > self.node_memory.saturating_sub(self.held + self.held_elsewhere) {
            return Err(Shortage::Machine);
        }
        account.paid_until = account.paid_until.max(now);
        self.charge(owner, bytes, metered.unwrap_or(0));
        Ok(())
    }

    /// Charges for what cannot be refused, such as a copy that a pipe has made. Later packets pay the debt.
    pub(crate) fn charge(&mut self, owner: OwnerId, bytes: u64, segments: u32) {
        let account = self.by_owner.entry(owner).or_default();
        account.held += bytes;
        self.held += bytes;
        if let Some(rate) = account.quota.rate {
            let (owed, rate) = (u64::from(segments) * SECOND + account.carry, u64::from(rate.get()));
            (account.paid_until, account.carry) = (account.paid_until + owed / rate, owed % rate);
        }
    }

    pub(crate) fn refund(&mut self, owner: OwnerId, bytes: u64) {
        self.by_owner.entry(owner).and_modify(|account| account.held -= bytes);
        self.held -= bytes;
    }

    pub(crate) fn held(&self) -> u64 {
        self.held
    }

    pub(crate) fn memory_quota(&self, owner: OwnerId) -> u64 {
        self.by_owner.get(&owner).map_or(Quota::default(), |account| account.quota).memory
    }

    pub(crate) fn held_by(&self, owner: OwnerId) -> u64 {
        self.by_owner.get(&owner).map_or(0, |account| account.held)
    }

    /// Whether the owner can spare memory for reading ahead.
    pub(crate) fn is_roomy(&self, owner: OwnerId) -> bool {
        self.by_owner.get(&owner).is_none_or(|account| account.held < self.most_for(account) / 2)
    }

    /// Whether the owner has memory for more packets. Chunks do not count here, since only bringing packets back frees
    /// them.
    pub(crate) fn may_readmit(&self, owner: OwnerId) -> bool {
        self.by_owner.get(&owner).is_none_or(|account| account.held - account.buffered <= self.most_for(account))
    }

    fn most_for(&self, account: &Account) -> u64 {
        account.quota.memory.min(self.node_memory.saturating_sub(self.held + self.held_elsewhere))
    }

    pub(crate) fn may_spill(&self, owner: OwnerId) -> bool {
        self.by_owner.get(&owner).is_none_or(|account| account.spilled < account.quota.spill)
    }

    /// Follows a change in what a pipe has spilled, and in how much of that is in memory.
    pub(crate) fn follow_spill(&mut self, owner: OwnerId, before: [u64; 2], [spilled, held]: [u64; 2]) {
        let account = self.by_owner.entry(owner).or_default();
        account.spilled = account.spilled + spilled - before[0];
        account.held = account.held + held - before[1];
        account.buffered = account.buffered + held - before[1];
        self.held = self.held + held - before[1];
    }

    pub(crate) fn holdings(&self) -> BTreeMap<String, u64> {
        self.listed(|account| account.held)
    }

    pub(crate) fn spilled(&self) -> BTreeMap<String, u64> {
        self.listed(|account| account.spilled)
    }

    fn listed(&self, bytes: impl Fn(&Account) -> u64) -> BTreeMap<String, u64> {
        let using = self.by_owner.iter().filter(|(_, account)| bytes(account) > 0);
        using.map(|(owner, account)| (owner.to_string(), bytes(account))).collect()
    }
}
