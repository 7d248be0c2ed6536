//! Host lists, such as `gpu[01-04,07],login1`.

use std::collections::BTreeSet;

/// Several times the largest cluster.
const MOST_HOSTS: usize = 1 << 20;
const LONGEST_NAME: usize = 255;

/// The names, in the order written. The error says what is wrong with the list.
pub fn expand(list: &str) -> Result<Vec<String>, &'static str> {
    let mut depth = 0_i32;
    let is_separator = |c: char| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    let mut names = Vec::new();
    for pattern in list.split(is_separator).filter(|pattern| !pattern.is_empty()) {
        names.extend(expand_one(pattern, MOST_HOSTS - names.len())?);
    }
    Ok(names)
}

fn expand_one(pattern: &str, room: usize) -> Result<Vec<String>, &'static str> {
    const TOO_MANY: &str = "it names more than 1,048,576 hosts";
    let (mut names, mut rest) = (vec![String::new()], pattern);
    loop {
        let (text, bracketed) = rest.split_once('[').map_or((rest, None), |(text, after)| (text, Some(after)));
        if text.contains(']') {
            return Err("its brackets do not match");
        } else if names.len() > room {
            return Err(TOO_MANY);
        } else if names.last().is_some_and(|name| name.len() + text.len() > LONGEST_NAME) {
            return Err("a name in it is too long");
        }
        names.iter_mut().for_each(|name| name.push_str(text));
        let Some(bracketed) = bracketed else { return Ok(names) };
        let (ranges, after) = bracketed.split_once(']').ok_or("its brackets do not match")?;
        let mut numbers = Vec::new();
        for range in ranges.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let number =
                |text: &str| if text.len() < 19 && !text.starts_with('+') { text.parse::<u64>().ok() } else { None };
            let (low, high) =
                number(first).zip(number(last)).filter(|(low, high)| low <= high).ok_or("it has a bad range")?;
            if (high - low + 1 + numbers.len() as u64).saturating_mul(names.len() as u64) > room as u64 {
                return Err(TOO_MANY);
            }
            numbers.extend((low..=high).map(|number| format!("{number:0width$}", width = first.len())));
        }
        names = names.iter().flat_map(|name| numbers.iter().map(move |number| format!("{name}{number}"))).collect();
        rest = after;
    }
}

/// A name's stem, and the number that ends it, with that number's digits.
pub fn sort_key(name: &str) -> (&str, usize, &str) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = &name[stem.len()..];
    if digits.len() < 19 { (stem, digits.len(), digits) } else { (name, 0, "") }
}

/// Sorted, with each name once.
pub fn compress<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let sorted: Vec<_> = names.into_iter().map(sort_key).collect::<BTreeSet<_>>().into_iter().collect();
    let of_stem = |same: &[(&str, usize, &str)]| {
        let mut runs: Vec<(&str, &str)> = Vec::new();
        for &(.., digits) in same {
            let follows = |first: &str, last: &str| {
                last.parse::<u64>().is_ok_and(|it| format!("{:0width$}", it + 1, width = first.len()) == digits)
            };
            match runs.last_mut() {
                Some((first, last)) if follows(first, last) => *last = digits,
                _ => runs.push((digits, digits)),
            }
        }
        let runs: Vec<String> = runs
            .iter()
            .map(|(first, last)| if first == last { (*first).to_owned() } else { format!("{first}-{last}") })
            .collect();
        if same.len() == 1 { format!("{}{}", same[0].0, runs[0]) } else { format!("{}[{}]", same[0].0, runs.join(",")) }
    };
    sorted.chunk_by(|one, other| one.0 == other.0 && one.1 > 0).map(of_stem).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn padding_and_several_brackets_are_kept() {
        assert_eq!(expand("r[1-2]n[09-10]-ib, x").unwrap(), ["r1n09-ib", "r1n10-ib", "r2n09-ib", "r2n10-ib", "x"]);
        assert_eq!(compress(["n10", "n9", "g02", "g01", "g04", "n", "login"]), "g[01-02,04],login,n,n[9-10]");
        for bad in ["n[1-", "n1]", "n[3-1]", "n[]", "n[0-99999999999]", "a[1-2000]b[1-2000]"] {
            assert!(expand(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_compressed_list_expands_to_the_same_names(names in prop::collection::btree_set("[ab](-x)?[019]{0,3}", 0..40)) {
            let expanded = expand(&compress(names.iter().map(String::as_str))).unwrap();
            prop_assert_eq!(expanded.len(), names.len());
            prop_assert_eq!(expanded.into_iter().collect::<BTreeSet<_>>(), names);
        }
    }
}
