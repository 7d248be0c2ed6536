//! What an expression in a `setup.py` is known to hold.

/// Each has its line.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String, usize),
    /// A requirement that holds only on some condition, or whose version is filled in.
    Perhaps(String, usize),
    List(Vec<Value>),
    Table(Vec<(String, Value)>),
    /// The lines of a file, by the paths that it may have.
    File(Vec<String>, usize),
    Unknown(usize),
}

impl Value {
    pub fn line(&self) -> usize {
        match self {
            Self::Text(_, line) | Self::Perhaps(_, line) | Self::File(_, line) | Self::Unknown(line) => *line,
            Self::List(items) => items.first().map_or(1, Self::line),
            Self::Table(entries) => entries.first().map_or(1, |(_, value)| value.line()),
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::List(items) => 10 + items.iter().map(Self::size).sum::<usize>(),
            Self::Table(entries) => 10 + entries.iter().map(|(_, value)| value.size()).sum::<usize>(),
            Self::Text(text, _) | Self::Perhaps(text, _) => 1 + text.len() / 100,
            _ => 1,
        }
    }

    pub fn doubtful(self) -> Self {
        match self {
            Self::Text(text, line) => Self::Perhaps(text, line),
            Self::List(items) => Self::List(items.into_iter().map(Self::doubtful).collect()),
            Self::Table(entries) => {
                Self::Table(entries.into_iter().map(|(key, value)| (key, value.doubtful())).collect())
            }
            Self::File(_, line) => Self::Unknown(line),
            other => other,
        }
    }

    pub fn joined(self, other: Self) -> Self {
        match (self, other) {
            (Self::Table(mut entries), Self::Table(more)) => {
                entries.extend(more);
                Self::Table(entries)
            }
            (Self::List(mut items), other) => {
                items.push(other);
                Self::List(items)
            }
            (one, other) => Self::List(vec![one, other]),
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Self> {
        let Self::Table(entries) = self else { return None };
        entries.iter().rfind(|(name, _)| name == key).map(|(_, value)| value)
    }
}
