//! Made-up fatbins, of which only the headers mean anything.

/// One fatbin, from a list such as `sm_80 sm_90a compute_90@8.4`, with `payload` zero bytes for each.
pub fn fatbin(targets: &str, payload: usize) -> Vec<u8> {
    let mut entries = Vec::new();
    for target in targets.split_whitespace() {
        let (target, version) = target.split_once('@').unwrap_or((target, "1.7"));
        let (kind, arch) = target.split_once('_').unwrap();
        let (major, minor) = version.split_once('.').unwrap();
        let flags: u64 = match arch.chars().last() {
            Some('a') => 0x10_0011,
            Some('f') => 0x20_0011,
            _ => 0x11,
        };
        let mut entry = vec![0; 64 + payload];
        let mut set = |offset: usize, bytes: &[u8]| entry[offset..offset + bytes.len()].copy_from_slice(bytes);
        set(0, &[if kind == "sm" { 2 } else { 1 }, 0, 1, 1, 64]);
        set(8, &payload.to_le_bytes());
        set(24, &[minor.parse().unwrap(), 0, major.parse().unwrap(), 0]);
        set(28, &arch.trim_end_matches(['a', 'f']).parse::<u32>().unwrap().to_le_bytes());
        set(40, &flags.to_le_bytes());
        entries.extend(entry);
    }
    [&[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0], &entries.len().to_le_bytes()[..], &entries].concat()
}
