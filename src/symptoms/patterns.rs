//! Patterns that are written where they are used, and compiled when they are first needed.

/// The first group that matches, with its place.
macro_rules! group {
    ($line:expr, $pattern:literal) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| $crate::text::pattern($pattern));
        PATTERN.captures($line).and_then(|found| found.iter().skip(1).flatten().next())
    }};
}

/// The text of that group.
macro_rules! capture {
    ($line:expr, $pattern:literal) => {
        $crate::symptoms::patterns::group!($line, $pattern).map(|group| group.as_str())
    };
}

macro_rules! is_match {
    ($line:expr, $pattern:literal) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| $crate::text::pattern($pattern));
        PATTERN.is_match($line)
    }};
}

pub(super) use {capture, group, is_match};
