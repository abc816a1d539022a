//! `ipfw wire ios`: the Cisco IOS configuration that diverts a link through a wire, or that undoes that.

use std::net::Ipv4Addr;

use clap::{Args, Parser, Subcommand};
use ipfw::{LABELS, Refusal, Status, VLANS};
use ipnet::Ipv4Net;

/// Print the Cisco IOS configuration that diverts a link through a wire.
#[derive(Parser)]
#[command(bin_name = "ipfw wire ios")]
struct Arguments {
    #[command(subcommand)]
    diversion: Diversion,
    /// Print the configuration that takes it back
    #[arg(long, global = true)]
    undo: bool,
    /// This machine's interface on the trunk, for the ipfw command in the first line
    #[arg(long, global = true, default_value = "eth1", value_parser = interface)]
    interface: String,
}

#[derive(Subcommand)]
enum Diversion {
    /// On a switch: move a host's port to a spare VLAN, which the wire joins to its own
    Vlan(Vlan),
    /// On a router: send what it routes between two networks out with one label, and take it back with another
    Mpls(Mpls),
}

#[derive(Args)]
struct Vlan {
    /// The switch's port to this machine, which is a trunk already
    #[arg(long, value_parser = interface)]
    trunk: String,
    /// The host's access port
    #[arg(long, value_parser = interface)]
    port: String,
    /// The VLAN that it is in
    #[arg(long, value_parser = vlan)]
    vlan: u32,
    /// One that nothing uses
    #[arg(long, value_parser = vlan)]
    spare: u32,
}

#[derive(Args)]
struct Mpls {
    /// The router's interface to this machine
    #[arg(long, value_parser = interface)]
    trunk: String,
    /// This machine's address there
    #[arg(long)]
    emulator: Ipv4Addr,
    /// One network: PREFIX,INTERFACE,NEXT-HOP,LABEL, with the router's static route to it, and a free label for what it sends
    #[arg(long, value_parser = side)]
    from: Side,
    /// The other
    #[arg(long, value_parser = side)]
    to: Side,
}

#[derive(Clone)]
struct Side {
    network: Ipv4Net,
    interface: String,
    next_hop: Ipv4Addr,
    label: u32,
}

fn interface(word: &str) -> Result<String, String> {
    let is_name = word.starts_with(char::is_alphabetic)
        && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "/.:-_".contains(letter));
    if is_name && word.len() <= 64 { Ok(word.into()) } else { Err("write a name such as GigabitEthernet0/1".into()) }
}

fn vlan(word: &str) -> Result<u32, String> {
    let id = word.parse().ok().filter(|id| VLANS.contains(id) && !(1002..=1005).contains(id));
    id.ok_or_else(|| "write 1 to 4094, but not 1002 to 1005, which IOS reserves".into())
}

fn side(word: &str) -> Result<Side, String> {
    let read = || {
        let [network, name, next_hop, label] = word.split(',').collect::<Vec<_>>()[..] else { return None };
        let (network, label) =
            (network.parse::<Ipv4Net>().ok()?.trunc(), label.parse().ok().filter(|label| LABELS.contains(label))?);
        Some(Side { network, interface: interface(name).ok()?, next_hop: next_hop.parse().ok()?, label })
    };
    read().ok_or_else(|| "write, for example, 10.1.0.0/16,Gi0/1,10.0.1.2,100, with a label of 16 or more".into())
}

pub(crate) fn run(words: &[String]) -> Result<String, Refusal> {
    let Arguments { diversion, undo, interface } = match Arguments::try_parse_from(words) {
        Ok(arguments) => arguments,
        Err(error) if !error.use_stderr() => return Ok(error.to_string()),
        Err(error) => return Err(Status::Usage.because(error.to_string().trim_start_matches("error: ").trim_end())),
    };
    let (kind, [one, other], lines) = match &diversion {
        Diversion::Vlan(it) if it.trunk == it.port => {
            return Err(Status::BadValue.because("the port is the trunk; name the host's port"));
        }
        Diversion::Vlan(it) if it.spare == 1 || it.vlan == 1 => {
            return Err(Status::BadValue.because("VLAN 1 crosses a trunk untagged, and cannot be removed; use another"));
        }
        Diversion::Mpls(it) if it.from.network == it.to.network => {
            return Err(Status::BadValue.because("both sides are the same network; name two"));
        }
        Diversion::Vlan(it) => ("vlan", [it.spare, it.vlan], it.lines(undo)),
        Diversion::Mpls(it) => ("mpls", [it.from.label, it.to.label], it.lines(undo)),
    };
    if one == other {
        return Err(Status::BadValue.because(format!("both ends have {one}; give them different ones")));
    }
    let ours = match undo {
        true => "! Afterwards: ipfw wire 1 delete".into(),
        false => format!("! First: ipfw wire 1 config {interface} {kind} {one} {interface} {kind} {other} OPTIONS"),
    };
    Ok(format!("{ours}\nconfigure terminal\n{lines}end\n"))
}

impl Vlan {
    /// The port moves last and comes back first, so that it is never without a way.
    fn lines(&self, undo: bool) -> String {
        let Self { trunk, port, vlan, spare } = self;
        let access = |id| format!("interface {port}\n switchport access vlan {id}\n exit\n");
        let allow = |verb| format!("interface {trunk}\n switchport trunk allowed vlan {verb} {vlan},{spare}\n exit\n");
        // The wire carries BPDUs from one VLAN to the other, at which the switch would block the trunk.
        let filter = format!("interface {trunk}\n spanning-tree bpdufilter enable\n exit\n");
        let left = format!("! Once {trunk} has no wire, give it: no spanning-tree bpdufilter\n");
        match undo {
            false => [format!("vlan {spare}\n name netconfig-{spare}\n exit\n"), filter, allow("add"), access(spare)]
                .concat(),
            true => [access(vlan), allow("remove"), format!("no vlan {spare}\n"), left].concat(),
        }
    }
}

impl Mpls {
    /// What is bound for a network leaves with the label of the other, and so comes back with its own.
    fn lines(&self, undo: bool) -> String {
        let (Self { trunk, emulator, from, to }, no) = (self, if undo { "no " } else { "" });
        let mut text = match undo {
            true => format!("! Once {trunk} has no wire, give it: no mpls ip\n"),
            false => format!(
                "! Both labels must be in the static part of: mpls label range\ninterface {trunk}\n mpls ip\n exit\n"
            ),
        };
        for (Side { network, interface, next_hop, label }, other) in [(to, from), (from, to)] {
            let prefix = format!("{} {}", network.addr(), network.netmask());
            let labels = format!(
                "{no}mpls static crossconnect {label} {interface} {next_hop} implicit-null\n\
                 {no}mpls static binding ipv4 {prefix} output {emulator} {}\n",
                other.label
            );
            let [own, diverted] = [
                format!("ip route {prefix} {interface} {next_hop}\n"),
                format!("ip route {prefix} {trunk} {emulator}\n"),
            ];
            text += &if undo { format!("{own}no {diverted}{labels}") } else { format!("{labels}{diverted}no {own}") };
        }
        text
    }
}
