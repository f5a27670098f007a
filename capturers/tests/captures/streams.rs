//! TCP segments, as networks and capturing programs deliver them.

use crate::support::*;
use midfuzz_capturers::capture::Ports;
use midfuzz_core::recording::Traffic;

fn after_handshake(segments: &[Vec<u8>]) -> Vec<u8> {
    pcap(&[&WIRE.handshake(), segments].concat())
}

#[test]
fn segments_in_any_order_and_number_give_the_same_turns_even_as_sequence_numbers_wrap() {
    let wire = Wire { initial: [u32::MAX - 3, i32::MAX as u32 - 1], ..WIRE };
    let (packets, mut random) = (wire.turns(&["hello", "hi", "again", "bye"]), 1u64);
    for _ in 0..300 {
        let mut shuffled = [&packets[..], &packets[2..5]].concat();
        for at in 0..shuffled.len() {
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            shuffled.swap(at, (random >> 33) as usize % (at + 1));
        }
        assert_eq!(said(&pcap(&shuffled)), ["c:hello s:hi c:again s:bye c. s."]);
    }
}

#[test]
fn where_segments_overlap_the_first_to_arrive_counts() {
    let segments = [(2, "CD"), (6, "G"), (0, "abcdefgh"), (7, "XYZ")].map(|(at, text)| WIRE.send(0, "PA", at, 0, text));
    assert_eq!(said(&after_handshake(&segments)), ["c:ab c:CD c:ef c:G c:h c:YZ"]);
}

#[test]
fn the_filler_of_a_keep_alive_is_not_data() {
    let talk = [WIRE.send(0, "A", -1, 0, "\0"), WIRE.send(0, "PA", 0, 0, "hi"), WIRE.send(0, "A", 1, 0, "\0")];
    assert_eq!([said(&after_handshake(&talk)), said(&pcap(&talk))], [["c:hi"], ["c:hi"]]);
    assert_eq!(said(&pcap(&[WIRE.send(0, "PA", 0, 0, "a")])), ["c:a"]);
}

#[test]
fn with_no_handshake_the_lower_port_is_the_server_unless_the_other_is_given() {
    let file = pcap(&[
        WIRE.send(1, "PA", 55, 90, "come"),
        WIRE.send(1, "PA", 52, 90, "wel"),
        WIRE.send(0, "PA", 90, 59, "hi"),
    ]);
    assert_eq!(said(&file), ["s:wel s:come c:hi"]);
    assert_eq!(lines(&select(&file, "raw", Ports { given: Some(40000), usual: None })), ["c:wel c:come s:hi"]);
}

#[test]
fn ports_that_are_used_again_make_another_conversation() {
    let (first, second) = (WIRE.turns(&["one"]), Wire { initial: [77_000_000, 88], ..WIRE }.turns(&["two"]));
    assert_eq!(said(&pcap(&[&first[..], &second, &second].concat())), ["c:one c. s.", "c:two c. s.", "c:two c. s."]);
    assert_eq!(said(&pcap(&[&first[2..3], &second].concat())), ["c:one", "c:two c. s."]);
    assert_eq!(said(&pcap(&[&first[..1], &first].concat())), ["c:one c. s."]);
}

#[test]
fn a_reset_ends_a_flow_and_its_text_is_not_data() {
    assert_eq!(said(&after_handshake(&[WIRE.send(0, "PA", 0, 0, "hi"), WIRE.send(1, "R", 0, 2, "why")])), ["c:hi s!"]);
}

#[test]
fn a_gap_is_named_and_ends_the_flow_for_both_sides() {
    let mut packets = WIRE.turns(&["one", "two", "three", "four", "five", "six"]);
    packets.remove(5);
    let selection = select(&pcap(&packets), "raw", Ports::default());
    assert_eq!((lines(&selection), selection.lost_bytes), (vec!["c:one s:two c:three".into()], 7));
    assert!(selection.warnings[0].starts_with("flow 1 has a gap: 4 bytes that the server sent before packet 7"));
    let only_acknowledged = select(&pcap(&packets[..6]), "raw", Ports::default());
    assert!(only_acknowledged.warnings[0].contains("4 bytes that the server sent before packet 6"));
}

#[test]
fn a_capture_of_one_direction_has_no_gap() {
    let packets: Vec<_> = WIRE.turns(&["one", "two", "three", "four"]).into_iter().step_by(2).collect();
    assert_eq!(said(&pcap(&packets)), ["c:one c:three c."]);
}

#[test]
fn a_snapped_packet_is_named_as_such() {
    let snapped =
        |snap, packets: &[_]| select(&pcap_with(false, false, RAW_IP, snap, packets), "raw", Ports::default());
    let stream = snapped(44, &WIRE.turns(&["hi", "welcome", "bye"]));
    assert_eq!(lines(&stream), ["c:hi s:welc"]);
    assert!(stream.warnings[0].starts_with("flow 1: packet 4 was snapped 3 bytes short"), "{:?}", stream.warnings);
    let datagrams = snapped(30, &[udp(false, 40000, 7, "long"), udp(false, 40000, 7, "ok")]);
    assert_eq!(datagrams.conversations[0].recording.events[1].what, Traffic::Data("ok".into()));
    assert!(datagrams.warnings[0].contains("packet 1 was snapped 2 bytes short") && datagrams.lost_bytes == 2);
}
