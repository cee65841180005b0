use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::placement::{Mapping, Placer, Roster};
use super::*;

/// The entries in their written form.
fn written(entries: &[Entry]) -> Vec<String> {
    entries.iter().map(Entry::to_string).collect()
}

fn list(text: &str) -> Vec<String> {
    written(&parse_list(text).unwrap())
}

fn file(bytes: &[u8]) -> Result<Vec<Entry>, BadFile> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    read_file(file.path())
}

#[test]
fn the_three_dialects_mix() {
    assert_eq!(
        list("a:2,b slots=3 max_slots=4,10.0.0.1:6661:1,pi@c port=7000,d"),
        [
            "a slots=2",
            "b slots=3 max_slots=4",
            "10.0.0.1:6661:1 port=6661",
            "c port=7000 user=pi",
            "d"
        ]
    );
}

#[test]
fn ipv6_needs_brackets_only_before_a_colon() {
    assert_eq!(
        list("::1,fd00::1:2,fd00:: slots=2,[fd00::1]:2,[fe80::1%eth0]:6660:3"),
        [
            "[::1]",
            "[fd00::1:2]",
            "[fd00::] slots=2",
            "[fd00::1] slots=2",
            "[fe80::1%eth0]:6660:3 port=6660"
        ]
    );
}

#[test]
fn ranges_keep_order_repeats_and_zeros() {
    assert_eq!(list("n[08-10, 3,3]"), ["n08", "n09", "n10", "n3", "n3"]);
    assert_eq!(list("r[1-2]n[9-10]"), ["r1n9", "r1n10", "r2n9", "r2n10"]);
    assert_eq!(list("10.0.0.[1]:2"), ["10.0.0.1 slots=2"]);
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let clean = "a:2\nb slots=3\n";
    let utf16 = "\u{feff}a:2\r\nb slots=3".encode_utf16();
    let utf16: Vec<u8> = utf16.flat_map(u16::to_le_bytes).collect();
    for bytes in [
        b"\xef\xbb\xbfa:2\r\nb slots=3\r\n".as_slice(),
        b"a:2\rb slots=3",
        b"# caf\xe9, bar\n\n  a : 2 # note\n\tb\tSLOTS = 3 \n",
        "a:2,\n\u{feff}b\u{a0}slots=3".as_bytes(),
        &utf16,
    ] {
        assert_eq!(file(bytes).unwrap(), file(clean.as_bytes()).unwrap());
    }
}

#[test]
fn a_bad_line_is_named_with_its_cause() {
    let message = file(b"a:2\r\n\r\na:x\r\n").unwrap_err().to_string();
    assert!(message.contains(":3: \"x\" is not a number"), "{message}");
}

#[test]
fn a_port_is_not_read_as_slots() {
    let message = parse_list("a:6661").unwrap_err().to_string();
    assert!(message.contains("write `a port=6661`"), "{message}");
}

#[test]
fn doubtful_entries_are_refused() {
    use BadEntry::*;
    for (text, cause) in [
        (" ,", NoHost),
        ("a 2", Stray("2".into())),
        ("a,2", Name("2".into())),
        ("a:0", Slots("0".into())),
        ("a:2 slots=3", Twice("slot count")),
        ("a slot=3", Setting("slot".into())),
        ("a port=70000", Port("70000".into())),
        ("a:6660:0 slots=2", SlotsWithCore),
        ("a:1:2:3", Colons("a:1:2:3".into())),
        ("10.0.0.010", Name("10.0.0.010".into())),
        ("-v", Name("-v".into())),
        ("n[4-1]", Range("n[4-1]".into())),
        ("n[1-4", Range("n[1-4".into())),
        ("n[0-4000000000]", TooMany),
    ] {
        assert_eq!(parse_list(text), Err(cause), "{text}");
    }
}

// PROPTEST_CASES makes a long fuzzing run of these.
proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn whatever_parses_reads_back_the_same(
        text in "([ab:1-3,@%.é \\[\\]-]|::1|:6660:| slots=| port=| user=|\\[1-2\\]){1,7}"
    ) {
        if let Ok(entries) = parse_list(&text) {
            prop_assert_eq!(parse_list(&written(&entries).join("\n")), Ok(entries));
        }
    }

    #[test]
    fn a_damaged_file_is_refused_or_placed(
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6),
        by_node: bool,
    ) {
        let mut bytes = b"u@n[1-3]:2 # x\r\n[::1]:6660:1\nb slots=2 max_slots=3 port=9\nc".to_vec();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        match parse_list(&String::from_utf8_lossy(&bytes)) {
            Err(cause) => prop_assert!(!cause.to_string().contains(char::is_control)),
            Ok(entries) => {
                let roster = Roster::of(&entries);
                let cpus = vec![2; roster.hosts().len()];
                let mapping = Mapping { by_node, per_host: None };
                let mut placer = Placer::new(&roster, &cpus, &entries, mapping);
                prop_assert!(placer.place(1).is_ok());
            }
        }
    }
}
