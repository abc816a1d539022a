use super::*;

const NODES: &str = "ApqrB";
const EDGES: [&str; 4] = ["Ap bw 80Mbit/s", "pq bw 16Mbit/s delay 5", "qr bw 8Mbit/s delay 7 queue 9", "rB delay 1"];

fn traffic(world: &mut World) -> Vec<Arrival> {
    world.send(0, tcp(0, 4, 8));
    (0..30).for_each(|_| world.send(0, udp(0, 4, 64)));
    world.send(4, udp(4, 0, 64));
    world.wait(SECOND)
}

#[test]
fn the_same_map_gives_the_same_packets_at_the_same_times_however_it_is_spread() {
    let alone = traffic(&mut World::new(&plan(NODES, &EDGES, "")));
    assert!((15..39).contains(&alone.len()), "some are dropped");
    for machines in ["00122", "00111", "00100"] {
        let mut world = World::new(&plan(NODES, &EDGES, machines));
        assert_eq!(traffic(&mut world), alone, "{machines}");
        assert_eq!(world.survey(0).counters.lateness_us.max, 0);
        world.assert_holds_nothing();
    }
}

#[test]
fn a_machine_in_between_gets_descriptors_and_no_bytes() {
    let mut world = World::new(&plan(NODES, &EDGES, "00122"));
    let delivered = traffic(&mut world).len() as u64 - 1;
    let sent = world.survey(0).machines;
    assert_eq!((sent[1].descriptors_sent, sent[1].bytes_sent, sent[2].packets_sent), (38, 0, delivered));
    assert_eq!(sent[1].transit_ns, TRANSIT);
}

#[test]
fn a_machine_in_between_still_answers_traceroute_and_makes_copies() {
    let mut world = World::new(&plan(NODES, &EDGES, "00122"));
    world.send(0, udp(0, 4, 2));
    let answers = world.wait(SECOND);
    assert_eq!((answers[0].ip[15], answers[0].ip[20]), (3, 11));
    world.change(json!({"kind": "link", "edge": 2, "pipes": ["delay 7 duplicate 1", ""]}));
    world.send(0, udp(0, 4, 64));
    assert_eq!(world.wait(SECOND).len(), 2);
    world.assert_holds_nothing();
}

#[test]
fn an_edge_that_is_quicker_than_the_transit_makes_its_packets_late() {
    let mut world = World::new(&plan("AB", &["AB delay 0.1"], "01"));
    world.send(0, udp(0, 1, 64));
    assert_eq!(world.wait(SECOND)[0].at, TRANSIT);
    assert_eq!(world.survey(1).counters.lateness_us.max, 200);
}

#[test]
fn a_lost_machine_and_lost_messages_are_counted() {
    let mut world = World::new(&plan(NODES, &EDGES, "00122"));
    world.is_cut_off = Some(1);
    world.send(0, udp(0, 4, 64));
    world.wait(3 * SECOND);
    world.send(0, udp(0, 4, 64));
    world.wait(SECOND);
    let survey = world.survey(0);
    assert_eq!((&*survey.machines[1].state, &*survey.machines[2].state), ("lost", "ok"));
    assert_eq!(survey.counters.overload_drops, 1);
    world.is_cut_off = None;
    world.wait(70 * SECOND);
    let survey = world.survey(0);
    assert_eq!((&*survey.machines[1].state, survey.machines[1].outages), ("ok", 1));
    assert_eq!(world.survey(1).counters.overload_drops, 1);
    world.assert_holds_nothing();
}

#[test]
fn messages_that_come_again_do_nothing() {
    let mut world = World::new(&plan(NODES, &EDGES, "00122"));
    assert!(!traffic(&mut world).is_empty());
    let before = world.survey(2).counters.overload_drops;
    let recorded = std::mem::take(&mut world.delivered);
    world.under_way.extend(recorded.into_iter().map(|message| (world.now + TRANSIT, message)));
    assert_eq!(world.wait(SECOND), []);
    assert_eq!(world.survey(2).counters.overload_drops, before);
    assert_eq!(world.survey(0).machines[1].transit_ns, TRANSIT);
    assert!(!traffic(&mut world).is_empty());
    world.assert_holds_nothing();
}
