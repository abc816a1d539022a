use dummynet_model::Dice;

use super::*;

/// A to B by p and q, or more slowly by r.
fn triangle() -> World {
    let edges = ["Ap bw 8Mbit/s", "pq bw 8Mbit/s delay 10", "qB delay 1", "pr delay 20", "rq delay 20"];
    World::new(&plan("ApqrB", &edges, ""))
}

#[test]
fn each_hop_adds_its_own_time_and_each_router_lowers_the_hop_limit() {
    let mut world = triangle();
    world.send(0, udp(0, 4, 64));
    world.send(0, udp(0, 4, 64));
    let arrivals = world.wait(SECOND);
    assert_eq!(times_in_ms(&arrivals), [13.0, 14.0]);
    assert_eq!((arrivals[0].host, &arrivals[0].ip[..]), (4, &udp(0, 4, 62).1[14..]));
    assert_eq!(world.survey(0).loads, [0, 2, 4].map(|pipe| [pipe, 2, 2000, 0, 0]));
}

#[test]
fn an_offloaded_packet_gathers_no_error_on_its_way() {
    let edges = ["Aa", "ab", "bc", "cd", "de", "eB"].map(|ends| format!("{ends} bw 800Mbit/s delay 1"));
    let mut world = World::new(&plan("AabcdeB", &edges.each_ref().map(String::as_str), ""));
    world.send(0, tcp(0, 6, 40));
    let arrivals = world.wait(SECOND);
    // The last segment follows 39 others, and each of the six hops takes 10 us to send it.
    assert_eq!(arrivals.last().unwrap().at, 6 * MILLISECOND + (39 + 6) * 10 * MICROSECOND);
    assert!(arrivals.len() <= 4, "segments that fall due together leave together");
    assert!(world.survey(0).counters.lateness_us.max <= 100);
}

#[test]
fn flows_contend_where_their_paths_meet() {
    let mut world = World::new(&plan("ABpC", &["Ap", "Bp", "pC bw 8Mbit/s queue 3"], ""));
    (0..6).for_each(|turn| world.send(turn % 2, udp(turn as u8 % 2, 3, 64)));
    assert_eq!(times_in_ms(&world.wait(SECOND)), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(world.survey(0).counters.totals.drops.queue, 2);
}

#[test]
fn routers_answer_as_traceroute_and_ping_expect() {
    let echo = |to: u8| ipv4(0, [10, 0, 0, to + 1], 1, 64, &[8, 0, 0, 0, 1, 2, 3, 4]);
    let error = ipv4(0, [10, 0, 0, 5], 1, 1, &[3, 3, 0, 0, 0, 0, 0, 0]);
    for (packet, answer) in [
        (udp(0, 4, 1), Some((1, [11, 0]))),
        (udp(0, 4, 2), Some((2, [11, 0]))),
        (udp(0, 3, 64), Some((3, [3, 3]))),
        (udp(0, 99, 64), Some((253, [3, 1]))),
        (echo(2), Some((2, [0, 0]))),
        (error, None),
    ] {
        let mut world = triangle();
        world.send(0, packet);
        let arrivals = world.wait(SECOND);
        assert_eq!(arrivals.first().map(|Arrival { ip, .. }| (ip[15] - 1, [ip[20], ip[21]])), answer);
        for Arrival { host, ip, .. } in arrivals {
            assert_eq!((host, checksum::sum(&ip[..20]), checksum::sum(&ip[20..])), (0, 0xffff, 0xffff));
        }
        world.assert_holds_nothing();
    }
}

#[test]
fn changes_reroute_and_alter() {
    let mut world = triangle();
    for (change, time) in [
        (json!({"kind": "edge", "edge": 1, "up": false}), Some(42.0)),
        (json!({"kind": "node", "node": 3, "up": false}), None),
        (json!({"kind": "edge", "edge": 1, "up": true}), Some(13.0)),
        (json!({"kind": "link", "edge": 2, "pipes": ["delay 5", ""]}), Some(17.0)),
        // Half of the rate is left, and half a full packet is ahead on average.
        (json!({"kind": "cross", "demands": [[1, 2, 4_000_000]]}), Some(18.75)),
        (json!({"kind": "cross", "demands": []}), Some(17.0)),
    ] {
        world.change(change.clone());
        world.send(0, udp(0, 4, 64));
        let arrivals = Vec::from_iter(world.wait(SECOND).into_iter().filter(|arrival| arrival.host == 4));
        assert_eq!(times_in_ms(&arrivals), Vec::from_iter(time), "{change}");
    }
}

#[test]
fn what_is_on_an_edge_when_it_fails_is_lost() {
    let mut world = triangle();
    world.send(0, udp(0, 4, 64));
    world.wait(5 * MILLISECOND);
    world.change(json!({"kind": "edge", "edge": 1, "up": false}));
    assert_eq!((world.wait(SECOND), world.survey(0).counters.totals.drops.channel), (vec![], 1));
}

#[test]
fn both_directions_of_a_shared_edge_take_turns() {
    let mut plan = plan("AB", &["AB bw 8Mbit/s"], "");
    plan["edges"][0][2] = json!([0]);
    let mut world = World::new(&plan);
    world.send(0, udp(0, 1, 64));
    world.send(1, udp(1, 0, 64));
    let arrivals = world.wait(SECOND);
    assert_eq!((times_in_ms(&arrivals), arrivals[0].host, arrivals[1].host), (vec![1.0, 2.0], 1, 0));
}

#[test]
fn over_the_air_a_chain_carries_a_third_and_a_move_shortens_it() {
    let mut plan = plan("ABCD", &[], "");
    (plan["options"], plan["radio"]) = (json!(["bw 8Mbit/s"]), json!({"range": 150, "options": 0}));
    let mut world = World::new(&plan);
    (0..30).for_each(|_| world.send(0, udp(0, 3, 64)));
    assert_eq!(times_in_ms(&world.wait(SECOND)).last(), Some(&90.0));
    world.send(1, ipv4(1, [255; 4], 17, 1, &[0; 8]));
    assert_eq!(Vec::from_iter(world.wait(SECOND).iter().map(|arrival| arrival.host)), [0, 2]);
    world.change(json!({"kind": "move", "node": 3, "position": [0, 100]}));
    world.send(0, udp(0, 3, 64));
    assert_eq!(times_in_ms(&world.wait(SECOND)), [1.0]);
    world.assert_holds_nothing();
}

#[test]
fn copies_of_copies_are_bounded() {
    let nodes = "AabcdefghijklmnopqrstuvwxyzB";
    let edges = Vec::from_iter((0..27).map(|at| format!("{} duplicate 1", &nodes[at..at + 2])));
    let mut world = World::new(&plan(nodes, &Vec::from_iter(edges.iter().map(String::as_str)), ""));
    world.send(0, udp(0, 27, 64));
    assert!(world.wait(SECOND).len() < 40_000 && world.survey(0).counters.quota_drops > 0);
    world.assert_holds_nothing();
}

#[test]
fn no_frame_however_damaged_stops_the_engine_or_stays_in_it() {
    let mut world = World::new(&plan("ApB", &["Ap corrupt 0.5 bw 1Gbit/s", "pB corrupt 0.5"], ""));
    let (mut dice, half) = (Dice::new(1), dummynet_model::Probability::from_billionths(500_000_000).unwrap());
    let mut number = move |bits: u32| (0..bits).fold(0, |sum, _| 2 * sum + usize::from(dice.favours(half)));
    let address = |node: u8| [&[0xfd][..], &[0; 14], &[node + 1]].concat();
    let ipv6 =
        [&[0; 12][..], &[0x86, 0xdd, 0x60, 0, 0, 0, 0, 48, 0, 9], &address(0), &address(2), &[6, 0], &[0x50; 46]];
    let samples = [udp(0, 2, 64), udp(0, 1, 1), tcp(0, 2, 2), (tcp(0, 2, 1).0, ipv6.concat())];
    for _ in 0..30_000 {
        let (mut prefix, mut frame) = samples[number(2)].clone();
        for _ in 0..number(2) {
            frame[12 + number(6)] = [number(8), 0, 6, 17][number(2)] as u8;
        }
        prefix[number(8) % 10] ^= (number(8) * number(1)) as u8;
        frame.truncate(if number(2) == 0 { number(7) } else { usize::MAX });
        world.send(0, (prefix, frame));
        world.wait(MILLISECOND);
    }
    world.wait(SECOND);
    assert!(world.survey(0).counters.delivered > 10_000);
    world.assert_holds_nothing();
}

#[test]
fn a_plan_that_makes_no_sense_is_refused() {
    for (pointer, value, problem) in [
        ("/edges/0/1", json!(9), "joins two nodes"),
        ("/edges/0/1", json!(0), "joins two nodes"),
        ("/edges/0/2", json!([]), "one or two pipes"),
        ("/edges/0/2", json!([5]), "one or two pipes"),
        ("/nodes/0/name", json!("a b"), "host name"),
        ("/nodes/0/machine", json!(0), "every node"),
        ("/options/0", json!("bw 1Mbit/s spill"), "cannot spill"),
        ("/options/0", json!("pipe 1"), "pipe"),
        ("/version", json!(2), "another version"),
    ] {
        let mut plan = plan("AB", &["AB"], "");
        *plan.pointer_mut(pointer).unwrap() = value;
        assert!(Rig::new(&plan, None, 0).is_err_and(|refusal| refusal.message.contains(problem)), "{problem}");
    }
}
