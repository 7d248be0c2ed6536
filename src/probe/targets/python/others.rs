//! The other Pythons that the user might be running: those on `PATH`, and Jupyter's kernels.

use std::env;
use std::path::{Path, PathBuf};

use super::Installation;
use crate::facts::{OtherPython, Package};
use crate::probe::command::on_path;
use crate::probe::host::read_text;
use crate::probe::targets::frameworks::assigned;
use crate::probe::targets::site::Site;
use crate::probe::targets::{Reader, text_of};

const MOST: usize = 16;

impl Installation {
    /// Only their layout is read: none is run, and what cannot be read is passed over.
    pub fn others(&self, reader: &Reader) -> Vec<OtherPython> {
        let reader = &reader.quiet();
        let on_path = ["python", "python3"].into_iter().flat_map(|name| on_path(reader.files.channel, name.as_ref()));
        let candidates =
            self.kernels(reader).into_iter().map(|path| (path, true)).chain(on_path.map(|path| (path, false)));
        let mut seen = vec![(self.prefix.canonicalize().ok(), self.lib_name.clone())];
        let describe = |(path, is_kernel): (PathBuf, bool)| {
            let other = Self::from_layout(reader, &path)?;
            let identity = (other.prefix.canonicalize().ok(), other.lib_name.clone());
            if seen.contains(&identity) {
                return None;
            }
            seen.push(identity);
            let frameworks = frameworks_in(reader, &other.sites(reader));
            if frameworks.is_empty() {
                return None;
            }
            Some(OtherPython { path: text_of(&path), is_kernel, frameworks })
        };
        candidates.take(MOST).filter_map(describe).collect()
    }

    fn kernels(&self, reader: &Reader) -> Vec<PathBuf> {
        let own = env::var_os("JUPYTER_DATA_DIR")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".local/share/jupyter")));
        let listed: Vec<PathBuf> =
            env::var_os("JUPYTER_PATH").map(|list| env::split_paths(&list).collect()).unwrap_or_default();
        let shared = ["/usr/local/share/jupyter", "/usr/share/jupyter"].map(|folder| reader.files.root.join(folder));
        let folders = listed.into_iter().chain(own).chain([self.prefix.join("share/jupyter")]).chain(shared);
        let interpreter = |specification: &Path| {
            reader.touching(specification);
            let specification: serde_json::Value = serde_json::from_str(&read_text(specification).ok()?).ok()?;
            Some(PathBuf::from(specification["argv"][0].as_str()?)).filter(|path| path.is_absolute())
        };
        let kernels = folders.filter_map(|folder| Site::folder(reader, folder.join("kernels"), None));
        kernels
            .flat_map(|site| {
                site.names
                    .iter()
                    .filter_map(|name| interpreter(&site.path.join(name).join("kernel.json")))
                    .collect::<Vec<_>>()
            })
            .collect()
    }
}

fn frameworks_in(reader: &Reader, sites: &[Site]) -> Vec<Package> {
    let version_file =
        sites.iter().filter(|site| site.names.contains("torch")).find_map(|site| site.text(reader, "torch/version.py"));
    let torch = version_file.and_then(|source| Some(("torch", assigned(&source, "__version__")?.to_owned())));
    let others = [("jax", "jaxlib"), ("tensorflow", "tensorflow")].into_iter().filter_map(|(name, distribution)| {
        Some((name, sites.iter().find_map(|site| site.distribution(|it| it == distribution))?.version.to_owned()))
    });
    torch
        .into_iter()
        .chain(others)
        .map(|(name, version)| Package { name: name.into(), version: version.into() })
        .collect()
}
