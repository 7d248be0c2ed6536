use proptest::prelude::*;

use super::*;
use crate::seeded;

/// Four GPUs; the UUIDs of the last two share their first digit.
fn gpus() -> Vec<Candidate> {
    let gpu = |(index, start): (u32, u128)| Candidate {
        index: Some(index),
        name: Some(format!("GPU-{}", Uuid(start << 120))),
        instance_of: None,
    };
    (0..).zip([0xa0, 0xb0, 0xc1, 0xc2]).map(gpu).collect()
}

#[test]
fn each_flaw_points_at_its_entry() {
    let cases = [
        ("0,2,-1,1", Problem::Negative, "-1", vec![0, 2]),
        ("0,2,x,1", Problem::NotAnId, "x", vec![0, 2]),
        ("0,2,9,1", Problem::OutOfRange, "9", vec![0, 2]),
        ("0,,1", Problem::NotAnId, "", vec![0]),
        ("\"0,1\"", Problem::NotAnId, "\"0", vec![]),
        ("0,1,2,1", Problem::Repeated, "1", vec![]),
        ("GPU-a,GPU-a0", Problem::Repeated, "GPU-a0", vec![]),
        ("0-3", Problem::TrailingText, "0-3", vec![0]),
        ("GPU-b,GPU-c", Problem::AmbiguousUuid, "GPU-c", vec![1]),
        ("GPU-d", Problem::UnknownUuid, "GPU-d", vec![]),
        ("0,GPU-b", Problem::MixedKinds, "GPU-b", vec![0]),
        ("GPU-b,0", Problem::MixedKinds, "0", vec![1]),
    ];
    for (mask, problem, entry, selected) in cases {
        let reading = read(mask, &gpus());
        let flaws: Vec<_> = reading.flaws.iter().map(|f| (f.problem, &mask[f.span.clone()])).collect();
        assert_eq!((flaws, reading.selected), (vec![(problem, entry)], selected), "{mask}");
    }
}

#[test]
fn harmless_spellings_have_no_flaw() {
    for mask in ["0, 1", "0,1,", "+0,01", "-0,1 ", "0,1,-1", "GPU-a,GPU-B0"] {
        assert_eq!(read(mask, &gpus()), Reading { selected: vec![0, 1], flaws: vec![] }, "{mask}");
    }
}

#[test]
fn the_older_mig_form_names_an_instance() {
    let instance = |gi| Candidate { instance_of: Some((Uuid(0xab << 120), gi, 0)), ..Default::default() };
    assert_eq!(read("MIG-GPU-ab/2/0", &[instance(1), instance(2)]).selected, [1]);
}

#[test]
fn repairs_keep_what_was_meant() {
    let cases = [
        ("[0, 2]", Some("0,2")),
        ("1-2", Some("1,2")),
        ("3;1", Some("3,1")),
        ("2,2", Some("2")),
        ("0,x,2", Some("0,2")),
        ("0,GPU-b", Some("0,1")),
        ("4", Some("3")),
        ("1,2,3,4", None),
        ("0-3", None),
        ("all", None),
    ];
    for (mask, repaired) in cases {
        assert_eq!(repair(mask, &gpus()).as_deref(), repaired, "{mask}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_mask_reads_within_bounds_and_its_repair_is_flawless(
        mask in "(GPU-[a-d][012]?|MIG-GPU-a/|[-+ ,,,;\"xé]|[0-9]{1,2}|9{20}){0,9}"
    ) {
        for flaw in read(&mask, &gpus()).flaws {
            prop_assert!(mask.get(flaw.span).is_some());
        }
        if let Some(repaired) = repair(&mask, &gpus()) {
            let reading = read(&repaired, &gpus());
            prop_assert!(reading.flaws.is_empty() && !reading.selected.is_empty());
        }
    }
}
