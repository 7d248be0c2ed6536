//! Grouping that keeps the order of first appearance, so that reports list things as they were found.

pub fn grouped<T, K: PartialEq>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let its_key = key(&item);
        match groups.iter_mut().find(|(known, _)| *known == its_key) {
            Some((_, members)) => members.push(item),
            None => groups.push((its_key, vec![item])),
        }
    }
    groups
}

pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

/// The first item for each key.
pub fn distinct_by<T, K: PartialEq>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<T> {
    grouped(items, key).into_iter().filter_map(|(_, same)| same.into_iter().next()).collect()
}

/// As `distinct`, for names of which there may be thousands.
pub fn unique(mut names: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    names.retain(|name| seen.insert(name.clone()));
    names
}
