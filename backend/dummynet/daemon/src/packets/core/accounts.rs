//! What each owner may still use: bytes held and spilled, and segments a second. No I/O.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard};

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

/// What an owner uses on all threads together. Its quota applies to this.
#[derive(Default)]
struct Total {
    held: AtomicU64,
    spilled: AtomicU64,
    /// The part of `held` that is spools' chunks.
    buffered: AtomicU64,
    /// The time until which the segments so far would have lasted, at the owner's rate.
    paid_until: AtomicU64,
    /// The latest time of any thread that has admitted a packet.
    clock: AtomicU64,
}

/// The owners' totals. Clones are the same ledger. A thread looks into it only to open or close an account.
#[derive(Clone, Default)]
pub(crate) struct Ledger(Arc<Mutex<FxHashMap<OwnerId, Arc<Total>>>>);

impl Ledger {
    fn totals(&self) -> MutexGuard<'_, FxHashMap<OwnerId, Arc<Total>>> {
        self.0.lock().expect("a panic on a packet thread ends the process")
    }

    fn forget_if_unused(&self, owner: OwnerId) {
        let mut totals = self.totals();
        if totals.get(&owner).is_some_and(|total| Arc::strong_count(total) == 1) {
            totals.remove(&owner);
        }
    }
}

/// An owner on one thread.
#[derive(Default)]
struct Account {
    quota: Quota,
    total: Arc<Total>,
    /// This thread's parts of the total.
    held: u64,
    spilled: u64,
    carry: u64,
}

pub(crate) struct Accounts {
    by_owner: FxHashMap<OwnerId, Account>,
    pub ledger: Ledger,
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
        Self {
            by_owner: FxHashMap::default(),
            ledger: Ledger::default(),
            held: 0,
            held_elsewhere: 0,
            pooled: 0,
            node_memory: DEFAULT_NODE_MEMORY,
        }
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

    #[inline(always)]
    fn account(&mut self, owner: OwnerId) -> &mut Account {
        let open = || Account { total: self.ledger.totals().entry(owner).or_default().clone(), ..Account::default() };
        self.by_owner.entry(owner).or_insert_with(open)
    }

    pub(crate) fn set_quota(&mut self, owner: OwnerId, quota: Quota) {
        let account = self.account(owner);
        account.quota = quota;
        account.carry = 0;
        account.total.paid_until.store(0, Relaxed);
        if account.held + account.spilled == 0 && quota == Quota::default() {
            self.by_owner.remove(&owner);
            self.ledger.forget_if_unused(owner);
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
        let free = self.free();
        let Account { quota, total, .. } = self.account(owner);
        let held = total.held.load(Relaxed) + bytes;
        let paid_until = total.paid_until.load(Acquire);
        // A thread that is behind must not take the other's lead for a debt.
        let now = total.clock.fetch_max(now, Relaxed).max(now);
        if metered.is_some() && (held > quota.memory || paid_until > now + BURST) {
            return Err(Shortage::Quota);
        }
        if held > free {
            return Err(Shortage::Machine);
        }
        if paid_until < now {
            // To lose another thread's charge of this instant costs less than to lock the total for every packet.
            total.paid_until.store(now, Release);
        }
        self.charge(owner, bytes, metered.unwrap_or(0));
        Ok(())
    }

    /// Charges for what cannot be refused, such as a copy that a pipe has made. Later packets pay the debt.
    pub(crate) fn charge(&mut self, owner: OwnerId, bytes: u64, segments: u32) {
        self.held += bytes;
        let account = self.account(owner);
        account.held += bytes;
        account.total.held.fetch_add(bytes, Relaxed);
        if let Some(rate) = account.quota.rate {
            let (owed, rate) = (u64::from(segments) * SECOND + account.carry, u64::from(rate.get()));
            account.total.paid_until.fetch_add(owed / rate, Relaxed);
            account.carry = owed % rate;
        }
    }

    pub(crate) fn refund(&mut self, owner: OwnerId, bytes: u64) {
        self.held -= bytes;
        let account = self.account(owner);
        account.held -= bytes;
        account.total.held.fetch_sub(bytes, Relaxed);
    }

    pub(crate) fn held(&self) -> u64 {
        self.held
    }

    pub(crate) fn is_past_memory_quota(&self, owner: OwnerId) -> bool {
        self.by_owner.get(&owner).is_some_and(|account| account.total.held.load(Relaxed) > account.quota.memory)
    }

    /// Whether the owner can spare memory for reading ahead.
    pub(crate) fn is_roomy(&self, owner: OwnerId) -> bool {
        self.by_owner.get(&owner).is_none_or(|account| account.total.held.load(Relaxed) < self.most_for(account) / 2)
    }

    /// Whether the owner has memory for more packets. Chunks do not count here, since only bringing packets back frees
    /// them.
    pub(crate) fn may_readmit(&self, owner: OwnerId) -> bool {
        self.by_owner.get(&owner).is_none_or(|account| {
            let Total { held, buffered, .. } = &*account.total;
            held.load(Relaxed).saturating_sub(buffered.load(Relaxed)) <= self.most_for(account)
        })
    }

    fn most_for(&self, account: &Account) -> u64 {
        account.quota.memory.min(self.free())
    }

    fn free(&self) -> u64 {
        self.node_memory.saturating_sub(self.held + self.held_elsewhere)
    }

    pub(crate) fn may_spill(&self, owner: OwnerId) -> bool {
        self.by_owner.get(&owner).is_none_or(|account| account.total.spilled.load(Relaxed) < account.quota.spill)
    }

    /// Follows a change in what a pipe has spilled, and in how much of that is in memory.
    pub(crate) fn follow_spill(&mut self, owner: OwnerId, before: [u64; 2], now: [u64; 2]) {
        let [spilled, held] = [0, 1].map(|index| now[index].wrapping_sub(before[index]));
        self.held = self.held.wrapping_add(held);
        let account = self.account(owner);
        account.spilled = account.spilled.wrapping_add(spilled);
        account.held = account.held.wrapping_add(held);
        account.total.spilled.fetch_add(spilled, Relaxed);
        account.total.held.fetch_add(held, Relaxed);
        account.total.buffered.fetch_add(held, Relaxed);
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
