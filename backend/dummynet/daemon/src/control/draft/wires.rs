//! The commands about wires.

use ipfw::{Refusal, Status, Tag, Verb, Wire, WireEnd, listing, options_text};

use super::Draft;
use crate::kernel::Fitness;
use crate::packets::{PipeId, Space};

pub(in crate::control) fn wire_pipe(wire: u32, side: usize) -> PipeId {
    Space::Wire.id(2 * wire + side as u32)
}

impl Draft<'_> {
    pub(super) fn wire(&mut self, verb: Verb<Box<Wire>>) -> Result<(), Refusal> {
        match verb {
            Verb::Config(number, wire) => self.configure_wire(number, *wire)?,
            Verb::Delete(numbers) => self.delete_wires(numbers)?,
            Verb::Flush => self.delete_wires(Vec::new())?,
            Verb::Zero(numbers) => {
                let pipes =
                    self.wires(numbers)?.into_iter().flat_map(|number| [0, 1].map(|side| wire_pipe(number, side)));
                self.effects.zeroed_pipes.extend(pipes);
            }
            Verb::Show(numbers) => {
                let (mut ids, mut names) = (Vec::new(), Vec::new());
                for number in self.wires(numbers)? {
                    let wire = &self.ruleset.admin.wires[&number];
                    for (side, config) in wire.pipes.iter().enumerate().rev() {
                        ids.push(wire_pipe(number, side));
                        names.push(format!(
                            "{number} {} {} {} {}",
                            wire.ends[0],
                            wire.ends[1],
                            wire.side_name(side),
                            options_text(config)
                        ));
                    }
                }
                self.effects.output +=
                    &listing::table("wire", &Vec::from_iter(names.into_iter().zip(self.source.stats(&ids))));
            }
        }
        Ok(())
    }

    /// Returns the named wires, or all if there are no `numbers`.
    fn wires(&self, numbers: Vec<u32>) -> Result<Vec<u32>, Refusal> {
        let wires = &self.ruleset.admin.wires;
        match numbers.iter().find(|number| !wires.contains_key(number)) {
            Some(missing) => Err(Status::Pipe.because(format!("wire {missing} does not exist; see wire show"))),
            None => Ok(if numbers.is_empty() { wires.keys().copied().collect() } else { numbers }),
        }
    }

    pub(super) fn delete_wires(&mut self, numbers: Vec<u32>) -> Result<(), Refusal> {
        for number in self.wires(numbers)? {
            self.take_wire(number);
            self.effects.deleted_pipes.extend([0, 1].map(|side| wire_pipe(number, side)));
        }
        Ok(())
    }

    fn take_wire(&mut self, number: u32) {
        let admin = &mut self.ruleset.admin;
        let Some(Wire { ends, pipes }) = admin.wires.set(number, None) else { return };
        ends.into_iter().for_each(|end| _ = admin.wire_ends.set((end.interface, end.tag), None));
        (0..pipes.len()).for_each(|side| _ = admin.links.set(wire_pipe(number, side), None));
    }

    fn configure_wire(&mut self, number: u32, wire: Wire) -> Result<(), Refusal> {
        self.take_wire(number);
        for end in &wire.ends {
            // What was saved must come back, also before its interfaces do.
            if !self.batch.replace {
                self.check_interface(end)?;
            }
            if let Some(other) = self.ruleset.admin.wire_ends.set((end.interface.clone(), end.tag), Some(number)) {
                return Err(
                    Status::Unavailable.because(format!("{end} is an end of wire {other} already; delete that first"))
                );
            }
        }
        for (side, config) in wire.pipes.iter().enumerate() {
            self.ruleset.admin.links.set(wire_pipe(number, side), Some(config.clone().into()));
        }
        self.ruleset.admin.wires.set(number, Some(wire));
        Ok(())
    }

    fn check_interface(&self, WireEnd { interface, tag, .. }: &WireEnd) -> Result<(), Refusal> {
        let problem = match self.source.fitness(interface) {
            None => "there is no such interface; see ip link",
            Some(Fitness::NotEthernet) => "a wire carries Ethernet frames; name an Ethernet interface",
            Some(Fitness::IsPort) => "it is a port of another device; name that one, or take it out",
            Some(Fitness::HasAddress) if *tag == Tag::Whole => {
                "this machine has an address there, which the wire would cut off; remove it, or name a VLAN"
            }
            Some(_) => return Ok(()),
        };
        Err(Status::Unavailable.because(format!("{interface}: {problem}")))
    }
}
