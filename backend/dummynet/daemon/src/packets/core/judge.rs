//! Decides when lateness degrades a link or a topology, and keeps the episodes that have. No I/O.

use std::sync::{Arc, Mutex, MutexGuard};

use dummynet_model::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use ipfw::fidelity::{Cause, Episode};

/// The length of the window over which lateness is judged, in whole seconds.
const WINDOW: usize = 10;
const MOST_LATE_PERCENT: u64 = 1;
const FEWEST_LATE: u64 = 3;
/// The gap within which two episodes of one cause are joined.
const NEAR: i64 = SECOND as i64;
/// The most episodes that are kept. Past this, the oldest are joined.
const MOST_EPISODES: usize = 20;

/// How late a packet may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Thresholds {
    /// Few may be later than this.
    pub tolerance: Nanos,
    /// No packet may be later than this.
    limit: Nanos,
}

impl Thresholds {
    pub(crate) fn new(round_trip: Nanos, own_tolerance: Option<Nanos>) -> Self {
        let tolerance = own_tolerance.unwrap_or((round_trip / 50).max(MILLISECOND));
        Self { tolerance, limit: round_trip.max(20 * MILLISECOND).max(tolerance) }
    }
}

impl Default for Thresholds {
    fn default() -> Self {
        Self::new(0, None)
    }
}

/// An [`Episode`] on the engine's clock. One from before the last boot has negative times.
#[derive(Clone, Copy, Debug)]
struct RawEpisode {
    cause: Cause,
    start: i64,
    end: i64,
    packets: u64,
    worst: Nanos,
}

impl RawEpisode {
    fn join(&mut self, other: &Self) {
        self.start = self.start.min(other.start);
        self.end = self.end.max(other.end);
        self.packets += other.packets;
        self.worst = self.worst.max(other.worst);
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Second {
    packets: u64,
    late: u64,
    /// The late packets that are in no episode yet.
    unlisted: Option<RawEpisode>,
}

/// The last seconds of a spell of traffic. A silence as long as the window ends the spell.
#[derive(Clone, Debug)]
struct Window {
    seconds: [Second; WINDOW],
    first: u64,
    current: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Judge {
    /// The recent traffic. Most pipes are idle, and have none.
    window: Option<Box<Window>>,
    listed: Vec<RawEpisode>,
}

/// A judge that two workers may use, each for one direction of a link. Clones are the same judge.
#[derive(Clone, Default)]
pub(crate) struct SharedJudge(Arc<Mutex<Judge>>);

impl SharedJudge {
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, Judge> {
        self.0.lock().expect("a panic on a packet thread ends the process")
    }
}

impl Judge {
    /// Judges packets that left at `now`. `cause` is what is to blame if they are late.
    #[inline]
    pub(crate) fn deliver(&mut self, now: Nanos, packets: u64, lateness: Nanos, cause: Cause, thresholds: Thresholds) {
        let number = now / SECOND;
        if self.window.as_ref().is_none_or(|window| window.current < number) {
            self.start_second(number);
        }
        let window = self.window.as_mut().expect("a second has been started");
        let second = &mut window.seconds[window.current as usize % WINDOW];
        second.packets += packets;
        if lateness <= thresholds.tolerance {
            return;
        }
        second.late += packets;
        let start = now as i64 - lateness as i64;
        let late = RawEpisode { cause, start, end: now as i64, packets, worst: lateness };
        let unlisted = second.unlisted.get_or_insert(RawEpisode { packets: 0, ..late });
        unlisted.join(&late);
        unlisted.cause = unlisted.cause.max(cause);
        if let Some(raw) = second.unlisted.take_if(|_| lateness > thresholds.limit) {
            self.list(raw);
        }
    }

    /// Records an event that degrades at once, such as a drop.
    pub(crate) fn blame(&mut self, now: Nanos, packets: u64, cause: Cause) {
        self.list(RawEpisode { cause, start: now as i64, end: now as i64, packets, worst: 0 });
    }

    /// Adds the episodes that another judge has found.
    pub(crate) fn absorb(&mut self, mut other: Self) {
        other.judge_window();
        other.listed.into_iter().for_each(|raw| self.list(raw));
        self.listed.sort_by_key(|raw| raw.start);
    }

    /// Returns the episodes, in times of day by `unix_at_zero`. A spell shorter than the window is judged whole.
    pub(crate) fn episodes(mut self, unix_at_zero: i64) -> Vec<Episode> {
        self.judge_window();
        let unix_ms = |time: i64| (time + unix_at_zero) / MILLISECOND as i64;
        let episode = |RawEpisode { cause, start, end, packets, worst }| Episode {
            cause,
            start_ms: unix_ms(start),
            end_ms: unix_ms(end),
            packets,
            worst_us: worst / MICROSECOND,
        };
        self.listed.into_iter().map(episode).collect()
    }

    pub(crate) fn restore(episodes: &[Episode], unix_at_zero: i64) -> Self {
        let own_time = |unix_ms: i64| unix_ms.saturating_mul(MILLISECOND as i64).saturating_sub(unix_at_zero);
        let raw = |&Episode { cause, start_ms, end_ms, packets, worst_us }| RawEpisode {
            cause,
            start: own_time(start_ms),
            end: own_time(end_ms),
            packets,
            worst: worst_us.saturating_mul(MICROSECOND),
        };
        Self { window: None, listed: episodes.iter().map(raw).collect() }
    }

    fn start_second(&mut self, number: u64) {
        let (first, current) = self.window.as_ref().map_or((0, 0), |window| (window.first, window.current));
        let is_new_spell = self.window.is_none() || number >= current + WINDOW as u64;
        // A window that began before the spell would judge its first packets by themselves.
        if is_new_spell || number >= first + WINDOW as u64 {
            self.judge_window();
        }
        match self.window.as_mut().filter(|_| !is_new_spell) {
            Some(window) => {
                (current + 1..=number).for_each(|second| window.seconds[second as usize % WINDOW] = Second::default());
                window.current = number;
            }
            None => self.window = Some(Window { seconds: Default::default(), first: number, current: number }.into()),
        }
    }

    fn judge_window(&mut self) {
        let Some(window) = &mut self.window else { return };
        let packets: u64 = window.seconds.iter().map(|second| second.packets).sum();
        let late: u64 = window.seconds.iter().map(|second| second.late).sum();
        if late >= FEWEST_LATE && late * 100 > packets * MOST_LATE_PERCENT {
            let mut unlisted = Vec::from_iter(window.seconds.iter_mut().filter_map(|second| second.unlisted.take()));
            unlisted.sort_by_key(|raw| raw.start);
            unlisted.into_iter().for_each(|raw| self.list(raw));
        }
    }

    fn list(&mut self, new: RawEpisode) {
        let is_near = |old: &&mut RawEpisode| {
            old.cause == new.cause && new.start <= old.end + NEAR && old.start <= new.end + NEAR
        };
        match self.listed.iter_mut().rev().find(is_near) {
            Some(old) => old.join(&new),
            None => self.listed.push(new),
        }
        if self.listed.len() > MOST_EPISODES {
            self.join_oldest();
        }
    }

    /// Joins the two oldest episodes that share a cause. There are fewer causes than episodes, so two always do.
    fn join_oldest(&mut self) {
        for later in 1..self.listed.len() {
            let raw = self.listed[later];
            if let Some(earlier) = self.listed[..later].iter_mut().find(|earlier| earlier.cause == raw.cause) {
                earlier.join(&raw);
                self.listed.remove(later);
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = MILLISECOND;

    /// Judges deliveries of (second, packets, lateness in ms), and returns each episode's seconds and packets.
    fn judged(thresholds: Thresholds, deliveries: &[(u64, u64, Nanos)]) -> Vec<(i64, i64, u64)> {
        let mut judge = Judge::default();
        for &(second, packets, lateness) in deliveries {
            judge.deliver(second * SECOND + 500 * MS, packets, lateness * MS, Cause::Late, thresholds);
        }
        judge.episodes(0).iter().map(|each| (each.start_ms / 1000, each.end_ms / 1000, each.packets)).collect()
    }

    fn round_trip(milliseconds: Nanos) -> Thresholds {
        Thresholds::new(milliseconds * MS, None)
    }

    #[test]
    fn more_than_one_in_a_hundred_and_at_least_three_must_be_late() {
        assert_eq!(judged(round_trip(10), &[(5, 38, 0), (5, 2, 2)]), []);
        assert_eq!(judged(round_trip(10), &[(5, 297, 0), (5, 3, 2)]), []);
        assert_eq!(judged(round_trip(10), &[(5, 296, 0), (5, 3, 2)]), [(5, 5, 3)]);
    }

    #[test]
    fn the_tolerance_follows_the_round_trip_unless_the_user_gives_one() {
        assert_eq!(judged(round_trip(630), &[(5, 40, 12)]), []);
        assert_eq!(judged(round_trip(630), &[(5, 40, 13)]), [(5, 5, 40)]);
        assert_eq!(judged(Thresholds::new(4 * MS, Some(50 * MS)), &[(5, 40, 50)]), []);
        assert_eq!(judged(Thresholds::new(630 * MS, Some(MS)), &[(5, 40, 2)]), [(5, 5, 40)]);
    }

    #[test]
    fn one_packet_later_than_both_the_round_trip_and_20_ms_is_enough() {
        assert_eq!(judged(round_trip(4), &[(5, 60_000, 0), (6, 1, 20)]), []);
        assert_eq!(judged(round_trip(4), &[(5, 60_000, 0), (6, 1, 31)]), [(6, 6, 1)]);
        assert_eq!(judged(round_trip(100), &[(5, 60_000, 0), (6, 1, 31)]), []);
    }

    #[test]
    fn good_packets_outside_the_window_excuse_nothing_and_later_ones_wipe_nothing_out() {
        let steady = |seconds: std::ops::Range<u64>| seconds.map(|second| (second, 10, 0));
        let start = [(0, 60_000, 0)].into_iter().chain(steady(1..15));
        let all = Vec::from_iter(start.chain([(15, 3, 5)]).chain(steady(16..30)).chain([(30, 60_000, 0)]));
        assert_eq!(judged(round_trip(10), &all), [(15, 15, 3)]);
    }

    #[test]
    fn the_first_packets_of_a_spell_are_not_judged_by_themselves() {
        assert_eq!(judged(round_trip(10), &[(0, 5, 0), (50, 3, 2), (51, 1000, 0), (100, 5, 0)]), []);
        assert_eq!(judged(round_trip(10), &[(0, 1000, 0), (50, 3, 2), (100, 1000, 0)]), [(50, 50, 3)]);
    }

    #[test]
    fn episodes_are_bounded_lose_no_packet_and_survive_a_restore() {
        let mut judge = Judge::default();
        (0..100).for_each(|number| judge.blame(number * 5 * SECOND, 2, Cause::Overload));
        let episodes = judge.episodes(7 * SECOND as i64);
        assert_eq!((episodes.len(), episodes.iter().map(|each| each.packets).sum()), (MOST_EPISODES, 200));
        assert_eq!((episodes[0].start_ms, episodes[19].start_ms), (7000, 502_000));
        assert_eq!(Judge::restore(&episodes, 1000 * SECOND as i64).episodes(1000 * SECOND as i64), episodes);
    }
}
