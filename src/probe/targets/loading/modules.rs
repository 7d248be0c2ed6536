//! Which environment module put a folder on a search path.

use std::env;
use std::path::Path;

use crate::probe::host::read_text;
use crate::probe::targets::Reader;

/// Each loaded module's name, and the text of its file.
pub struct Modules(Vec<(String, String)>);

impl Modules {
    /// Lmod and Environment Modules both keep these two lists in step.
    pub fn loaded(reader: &Reader) -> Self {
        let (names, files) = (env::var("LOADEDMODULES").unwrap_or_default(), env::var("_LMFILES_").unwrap_or_default());
        let mut files = files.split(':');
        let with_text = |name: &str| {
            let file =
                files.next().filter(|file| !file.is_empty()).map(Path::new).inspect(|file| reader.touching(file));
            (name.to_owned(), file.and_then(|file| read_text(file).ok()).unwrap_or_default())
        };
        Self(names.split(':').filter(|name| !name.is_empty()).map(with_text).collect())
    }

    /// The module whose file names `entry` or the nearest folder above it; else the only one
    /// whose name and version are both parts of it.
    pub fn that_added(&self, entry: &str) -> Option<String> {
        let only = |is_it: &dyn Fn(&str, &str) -> bool| {
            let mut found = self.0.iter().filter(|(name, text)| is_it(name, text));
            match (found.next(), found.next()) {
                (Some((name, _)), None) => Some(name.clone()),
                _ => None,
            }
        };
        let mut roots =
            Path::new(entry).ancestors().take(4).filter(|folder| folder.iter().count() > 2).filter_map(Path::to_str);
        let names = |text: &str, root: &str| {
            text.split(['"', '\'', ' ', '\t', '\r', '\n', '{', '}', '(', ')', ','])
                .any(|word| word.trim_end_matches('/') == root)
        };
        let lower = entry.to_lowercase();
        roots.find_map(|root| only(&|_, text| names(text, root))).or_else(|| {
            only(&|name, _| {
                let name = name.to_lowercase();
                let Some((package, version)) = name.rsplit_once('/') else { return false };
                ["/", "-", "_"]
                    .iter()
                    .any(|joint| format!("{lower}/").contains(&format!("/{package}{joint}{version}/")))
            })
        })
    }
}
