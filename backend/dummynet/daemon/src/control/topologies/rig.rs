//! Builds a topology for a test in virtual time, as a request would.

use std::collections::BTreeMap;
use std::sync::Arc;

use dummynet_model::Nanos;
use ipfw::{Files, Refusal, parse_link_options};
use serde_json::Value;

use super::design::Design;
use super::plan::Plan;
use super::settings::Settings;
use crate::packets::topology::{Alteration, Network, Survey};

pub(crate) struct Rig(Design);

fn read(text: &str) -> Result<Arc<Settings>, Refusal> {
    let config = parse_link_options(&Vec::from_iter(text.split_whitespace()), &Files::new(&BTreeMap::new()))?;
    Settings::new(config, None).map(Arc::new)
}

impl Rig {
    pub(crate) fn new(plan: &Value, machine: Option<&str>, now: Nanos) -> Result<(Self, Network), Refusal> {
        let mut design = Design::new(Plan::parse(&plan.to_string())?, 7, machine, &mut read)?;
        let (layout, wiring) = design.lay_out(design.check(Vec::new(), &mut read)?, (now, 0))?;
        Ok((Self(design), Network::new(now, layout, wiring, &Survey::default())))
    }

    pub(crate) fn change(&mut self, change: Value, now: Nanos) -> Result<Alteration, Refusal> {
        let checked = self.0.check(vec![serde_json::from_value(change).unwrap()], &mut read)?;
        Ok(self.0.alter(checked, (now, 0)))
    }
}
