//! Valid inputs, mutated: no parser may panic, hang or allocate without bound.

use std::sync::LazyLock;

use proptest::prelude::*;

use super::ld_cache::LdCache;
use super::{gpu_code, wheel};
use crate::binary::source::Source;
use crate::seeded;

#[path = "../../tests/support/fatbin.rs"]
mod sample;

fn fatbins() -> Vec<u8> {
    [sample::fatbin("sm_80 sm_90a compute_90@8.4", 16), sample::fatbin("", 0), sample::fatbin("sm_100f", 16)].concat()
}

/// A real shared library with those fatbins, as small as the linker makes it.
static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("code"), fatbins()).unwrap();
    std::fs::write(folder.path().join("a.s"), ".section .nv_fatbin,\"a\"\n.incbin \"code\"\n").unwrap();
    let options = "-shared -nostdlib -s -Wl,-soname,liba.so,-rpath,/x,-z,max-page-size=16,-z,noexecstack a.s";
    assert!(std::process::Command::new("cc").args(options.split(' ')).current_dir(&folder).status().unwrap().success());
    std::fs::read(folder.path().join("a.out")).unwrap()
});

fn archive() -> Vec<u8> {
    [format!("!<arch>\n{:48}{:<10}`\n", "a.o/", LIBRARY.len()).as_bytes(), &LIBRARY].concat()
}

fn cache() -> Vec<u8> {
    let (name, path) = (48 + 24, 48 + 24 + 8);
    let flags = if cfg!(target_arch = "aarch64") { 0x0a03 } else { 0x0303 };
    let words = [1, 0, 0, 0, 0, 0, 0, flags, name, path, 0, 0, 0_u32];
    [&b"glibc-ld.so.cache1.1"[..], &words.map(u32::to_le_bytes).concat(), b"liba.so\0/lib/liba.so\0"].concat()
}

fn mutated(valid: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let length = valid.len();
    let telling_byte = prop_oneof![Just(0), Just(0xff), Just(0x7f), any::<u8>()];
    let edits = prop::collection::vec((0..length, telling_byte, 1..9_usize), 1..6);
    (edits, prop_oneof![3 => Just(length), 1 => 0..length]).prop_map(move |(edits, kept)| {
        let mut bytes = valid.clone();
        for (start, byte, run) in edits {
            bytes[start..(start + run).min(length)].fill(byte);
        }
        bytes.truncate(kept);
        bytes
    })
}

#[test]
fn the_inputs_are_valid_before_they_are_mutated() {
    for bytes in [fatbins(), LIBRARY.clone(), archive()] {
        let code = gpu_code::read(&bytes).unwrap().unwrap();
        let names: Vec<String> = code.fatbins.iter().flat_map(|it| &it.code).map(ToString::to_string).collect();
        assert_eq!(names, ["sm_80", "sm_90a", "compute_90@8.4", "sm_100f"]);
    }
    assert_eq!(LdCache::new(cache()).lookup("liba.so", &[]), ["/lib/liba.so"]);
}

fn zipped(contents: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file("a.so", zip::write::SimpleFileOptions::default()).unwrap();
    std::io::Write::write_all(&mut archive, contents).unwrap();
    archive.finish().unwrap().into_inner()
}

fn member_of(bytes: &[u8]) -> std::io::Result<wheel::Member> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, bytes)?;
    wheel::Wheel::open(file.path())?.member("a.so")
}

#[test]
fn a_wheels_member_can_be_read_in_any_order() {
    let contents: Vec<u8> = (0..1_000_000_u32).flat_map(u32::to_le_bytes).collect();
    let member = member_of(&zipped(&contents)).unwrap();
    for offset in [3_900_000, 10, 2_000_000, 1_999_000, 65_530, 3_000_000] {
        assert!(member.bytes(offset, 100_000).unwrap() == contents[offset as usize..][..100_000], "{offset}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_code_is_refused_or_read_within_its_size(
        bytes in prop_oneof![mutated(fatbins()), mutated(LIBRARY.clone()), mutated(archive()), mutated(b"// x\n.version 8.4\n.target sm_90a, debug\n".to_vec())]
    ) {
        match gpu_code::read(&bytes) {
            Ok(code) => prop_assert!(code.iter().flat_map(|it| &it.fatbins).map(|it| it.count as usize).sum::<usize>() <= bytes.len() / 16),
            Err(error) => prop_assert!(error.to_string().starts_with("it") || error.to_string().starts_with("a "), "{error}"),
        }
    }

    #[test]
    fn a_damaged_wheel_never_gives_more_than_it_declares(bytes in mutated(zipped(&LIBRARY))) {
        if let Ok(member) = member_of(&bytes) {
            prop_assert!(member.bytes(member.size(), 1).is_err());
            let _ = gpu_code::read(&member);
        }
    }

    #[test]
    fn a_damaged_cache_lists_no_more_than_it_did(bytes in mutated(cache())) {
        prop_assert!(LdCache::new(bytes).lookup("liba.so", &["x86-64-v3"]).len() <= 1);
    }
}
