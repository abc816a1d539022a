//! A pipe's place in its trace, on the pipe's clock.

use std::sync::Arc;

use super::actions::{Action, Actions};
use super::{Cue, Curve, Graph, OPPORTUNITY_BYTES, Phase, Progress, Recording, Replay, Row, Start, Walk};
use crate::link::{NANOBITS_PER_BYTE, NEVER};
use crate::random::{Random, Stream};
use crate::{Forecast, Nanos, PipeConfig, SECOND};

/// The states that an idle pipe may have to step through at once, or about.
const STEPS_WHILE_IDLE: u64 = 32;
/// Drawing among this many next states costs about as much as the rest of a step.
const ARCS_FOR_EFFORT: usize = 32;
const MOST_COPIES: usize = 16;

#[derive(Debug)]
enum Part {
    Missing,
    Curve(Arc<Curve>),
    Actions(Actions),
    Walk(Walk),
}

#[derive(Debug)]
pub(crate) struct Player {
    replay: Replay,
    key: String,
    /// When the trace is at its offset, which may be before the clock's zero. Until then it stands there.
    origin: Option<i64>,
    unix_at_zero: i64,
    part: Part,
    /// The curve's work that has been used or missed, and when the last of it was done.
    spent: i128,
    pub busy_until: Nanos,
    random: Random,
    delays: Vec<Nanos>,
}

impl Player {
    /// Builds a pipe's player, or `None` without a trace.
    pub(crate) fn new(config: &PipeConfig, seed: u64, cue: Cue) -> Option<Box<Self>> {
        let (replay, key) = (&config.replay, config.replay.trace.as_ref().map(|_| config.replay.key())?);
        let resume = cue.resume.filter(|progress| progress.key == key);
        let unix_at_zero = cue.unix_now.map_or(0, |unix| unix - cue.now as i64);
        let origin = match (resume.and_then(|progress| progress.started_ns), replay.start) {
            (Some(unix), _) => Some(unix.saturating_sub(unix_at_zero)),
            (_, Start::At(unix)) if cue.unix_now.is_some() => Some(unix.saturating_sub(unix_at_zero)),
            (_, Start::FirstPacket) => None,
            _ => Some(cue.now as i64),
        };
        let part = match (replay.graph(), replay.recorded(), cue.recording) {
            (Some(graph), ..) => Part::Walk(Walk::new(graph, replay.seed.unwrap_or(seed), replay.once)),
            (_, _, Some(Recording::Curve(curve))) => Part::Curve(curve),
            (_, Some(recorded), Some(Recording::Actions(pages))) => {
                let used = resume.map_or(0, |progress| progress.entries);
                Part::Actions(Actions::new(pages, recorded.entries, replay, used))
            }
            _ => Part::Missing,
        };
        let mut player = Box::new(Self {
            replay: replay.clone(),
            key,
            origin,
            unix_at_zero,
            part,
            spent: i128::MIN,
            busy_until: 0,
            random: Random::new(seed, Stream::TraceLoss),
            delays: Vec::new(),
        });
        let position = player.position(cue.now);
        if let (Part::Walk(walk), Some(graph)) = (&mut player.part, replay.graph()) {
            walk.seek(graph, position);
        }
        Some(player)
    }

    /// Takes the place of one that played the same, and says whether it goes on just where that was.
    pub(crate) fn continue_from(&mut self, old: Self) -> bool {
        if old.key != self.key {
            return false;
        }
        (self.origin, self.unix_at_zero) = (old.origin, old.unix_at_zero);
        let is_whole = !matches!(old.part, Part::Missing);
        if is_whole {
            (self.part, self.spent, self.busy_until) = (old.part, old.spent, old.busy_until);
        }
        is_whole
    }

    /// Moves the start of a player that has played nothing yet. Only a trace that starts with its pipe is moved.
    pub(crate) fn start_at(&mut self, now: Nanos) {
        if self.replay.start == Start::Now {
            self.origin = Some(now as i64);
        }
    }

    pub(crate) fn note_arrival(&mut self, now: Nanos) {
        self.origin.get_or_insert(now as i64);
    }

    pub(crate) fn is_missing(&self) -> bool {
        matches!(self.part, Part::Missing)
    }

    pub(crate) fn sets_delay(&self) -> bool {
        matches!(self.part, Part::Actions(_)) || self.replay.recorded().is_some_and(|recorded| recorded.delay.is_some())
    }

    /// Whether a segment that arrives is lost.
    pub(crate) fn loses(&mut self, now: Nanos) -> bool {
        self.replay.recorded().is_some_and(|recorded| recorded.loss.is_some())
            && self.row(now).is_some_and(|row| self.random.happens(row.loss.into()))
    }

    /// Sets `busy_until` for a segment that goes on the link. False if the trace has ended and will never carry it.
    pub(crate) fn carries(&mut self, now: Nanos, bytes: u32) -> bool {
        self.busy_until = now;
        let (Part::Curve(curve), Some(origin), true) = (&self.part, self.origin, self.replay.has_capacity()) else {
            return true;
        };
        let (Replay { offset, once, .. }, early) = (&self.replay, origin.saturating_sub(now as i64).max(0));
        let passed = curve.work_before(self.position(now), *once) as i128;
        let early_rate = if early > 0 { i128::from(curve.row_at(*offset, *once).rate) } else { 0 };
        self.spent = self.spent.max(passed - early_rate * i128::from(early));
        let work = u64::from(bytes) * NANOBITS_PER_BYTE;
        let scaled = |opportunity| work * u64::from(OPPORTUNITY_BYTES) / u64::from(opportunity);
        self.spent += i128::from(self.replay.opportunity.map_or(work, scaled));
        let ends = match self.spent - passed {
            ahead @ ..=0 if early_rate > 0 => i128::from(origin) + ahead.div_euclid(early_rate),
            _ => match curve.position_of(self.spent as u128, *once) {
                Some(position) => i128::from(origin) + i128::from(position) - i128::from(*offset),
                None => return false,
            },
        };
        self.busy_until = ends.clamp(now.into(), NEVER.into()) as Nanos;
        true
    }

    /// Whether packets cross in no time, at their opportunities. All their time on the link is then waiting.
    pub(crate) fn sends_at_once(&self) -> bool {
        self.replay.has_deliveries()
    }

    /// The bytes on the wire that a recording lets through between two times, if it limits them.
    pub(crate) fn recorded_capacity(&self, from: Nanos, to: Nanos) -> Option<f64> {
        let (Part::Curve(curve), true) = (&self.part, self.replay.has_capacity()) else { return None };
        let Replay { offset, once, .. } = self.replay;
        let [before, after] = [from, to].map(|time| curve.work_before(self.position(time) + 1, once));
        let standing = (to - from).saturating_sub(self.position(to) - self.position(from));
        let work = after - before + u128::from(standing) * u128::from(curve.row_at(offset, once).rate);
        Some(work as f64 * self.replay.capacity_factor() / NANOBITS_PER_BYTE as f64)
    }

    /// What theory expects of the current state, in a graph.
    pub(crate) fn forecast_of_state(&self) -> Option<&Forecast> {
        self.walk().map(|(walk, graph)| &graph.settings[graph.nodes[walk.node].setting].forecast)
    }

    /// Returns a delay for each copy that goes on of a segment that has crossed the link, and whether those may
    /// overtake.
    pub(crate) fn delays(&mut self, now: Nanos, flow: u32, underruns: &mut u64) -> (&[Nanos], bool) {
        self.delays.clear();
        if !(self.has_started(now) && matches!(self.part, Part::Actions(_))) {
            self.delays.push(if self.sets_delay() { self.row(now).map_or(0, |row| row.delay) } else { 0 });
            return (&self.delays, false);
        }
        while let (Part::Actions(actions), 0..MOST_COPIES) = (&mut self.part, self.delays.len()) {
            let action = actions.next(flow);
            *underruns += u64::from(matches!(action, Action::Underrun));
            match action {
                Action::Delay(delay) | Action::Duplicate(delay) => self.delays.push(delay),
                Action::Pass | Action::Underrun if self.delays.is_empty() => self.delays.push(0),
                _ => {}
            }
            if !matches!(action, Action::Duplicate(_)) {
                break;
            }
        }
        (&self.delays, true)
    }

    /// The place of the current state's setting, in a graph.
    pub(crate) fn setting(&self) -> Option<usize> {
        self.walk().map(|(walk, graph)| graph.nodes[walk.node].setting)
    }

    /// When the state changes next.
    pub(crate) fn next_change(&self) -> Option<Nanos> {
        let into_trace = self.walk()?.0.until()? - self.replay.offset;
        into_trace.checked_add_signed(self.origin?).filter(|&time| time < NEVER)
    }

    /// When an idle pipe should catch up, so that a packet never has to wait for many steps.
    pub(crate) fn next_timer(&self) -> Option<Nanos> {
        let rest = self.walk()?.1.briefest.saturating_mul(STEPS_WHILE_IDLE);
        Some(self.next_change()?.saturating_add(rest).min(NEVER))
    }

    /// Returns its effort, as [`crate::Pipe::take_effort`] counts it.
    pub(crate) fn step(&mut self) -> u32 {
        let (Part::Walk(walk), Some(graph)) = (&mut self.part, self.replay.graph()) else { return 0 };
        let effort = 1 + graph.nodes[walk.node].arcs.len() / ARCS_FOR_EFFORT;
        walk.step(graph);
        effort as u32
    }

    pub(crate) fn may_skip_states(&self) -> bool {
        self.replay.graph().is_some_and(|graph| graph.has_one_discipline)
    }

    pub(crate) fn progress(&self, now: Nanos, window: Nanos) -> Progress {
        let (position, once) = (self.position(now), self.replay.once);
        let mut progress = Progress {
            key: self.key.clone(),
            started_ns: self.origin.map(|origin| origin.saturating_add(self.unix_at_zero)),
            ..Progress::default()
        };
        let has_ended = match &self.part {
            Part::Missing => return Progress { phase: Phase::Missing, ..progress },
            Part::Actions(actions) => {
                progress.entries = actions.used;
                actions.has_ended()
            }
            Part::Curve(curve) => {
                let (row, recorded) = (curve.row_at(position, once), self.replay.recorded());
                progress.length_ns = Some(curve.length());
                progress.rate_bps = self.replay.has_capacity().then(|| self.mean_rate(curve, now, window));
                progress.delay_ns = recorded.and_then(|recorded| recorded.delay).map(|_| row.delay);
                progress.loss = recorded.and_then(|recorded| recorded.loss).map(|_| row.loss.as_f64());
                once && position > curve.length()
            }
            Part::Walk(walk) => {
                if let Some(graph) = self.replay.graph() {
                    let node = &graph.nodes[walk.node];
                    let forecast = graph.settings[node.setting].forecast;
                    (progress.state, progress.length_ns) = (Some(node.name.clone()), graph.length());
                    (progress.rate_bps, progress.delay_ns) = (forecast.rate, Some(forecast.delay));
                    progress.loss = Some(forecast.loss);
                }
                walk.until().is_none()
            }
        };
        if !matches!(self.part, Part::Actions(_)) {
            let within = |length| if once { position.min(length) } else { position % length };
            progress.position_ns = Some(progress.length_ns.map_or(position, within));
        }
        progress.phase = match (self.has_started(now), has_ended) {
            (false, _) => Phase::Waiting,
            (true, false) => Phase::Playing,
            (true, true) => Phase::Ended,
        };
        progress
    }

    fn mean_rate(&self, curve: &Curve, now: Nanos, window: Nanos) -> u64 {
        let [from, to] = [now.saturating_sub(window.min(3600 * SECOND)), now].map(|time| self.position(time));
        let work = curve.work_before(to, self.replay.once) - curve.work_before(from, self.replay.once);
        work.checked_div((to - from).into()).map_or(curve.row_at(to, self.replay.once).rate, |rate| rate as u64)
    }

    fn walk(&self) -> Option<(&Walk, &Graph)> {
        let Part::Walk(walk) = &self.part else { return None };
        Some((walk, self.replay.graph()?))
    }

    fn row(&self, now: Nanos) -> Option<Row> {
        let Part::Curve(curve) = &self.part else { return None };
        Some(curve.row_at(self.position(now), self.replay.once))
    }

    fn has_started(&self, now: Nanos) -> bool {
        self.origin.is_some_and(|origin| origin <= now as i64)
    }

    fn position(&self, now: Nanos) -> Nanos {
        self.replay.offset + self.origin.map_or(0, |origin| (now as i64).saturating_sub(origin).max(0) as Nanos)
    }
}
