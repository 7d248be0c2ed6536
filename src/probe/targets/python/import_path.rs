//! `sys.path`, worked out as Python's `site` module would.

use std::env;
use std::path::{Path, PathBuf};

use super::Installation;
use crate::facts::Overlay;
use crate::probe::command::absolute;
use crate::probe::targets::Reader;
use crate::probe::targets::site::Site;

impl Installation {
    /// In import order, less the standard library.
    pub fn sites(&self, reader: &Reader) -> Vec<Site> {
        let mut path = ImportPath { reader, sites: Vec::new(), editable: Vec::new() };
        let python_path = env::var_os("PYTHONPATH").filter(|value| !value.is_empty());
        for folder in python_path.iter().flat_map(env::split_paths) {
            path.add(&Path::new(".").join(folder), Some(Overlay::PythonPath));
        }
        let Some(lib_name) = &self.lib_name else { return path.sites };
        let mut base = Some(self.prefix.clone());
        if let Some(settings) = &self.venv {
            path.add_prefix(&self.prefix, lib_name);
            let sees_system =
                settings.get("include-system-site-packages").is_some_and(|it| it.eq_ignore_ascii_case("true"));
            base = match settings.get("home") {
                Some(home) if sees_system => Path::new(home).parent().map(Path::to_owned),
                _ => None,
            };
        }
        if let Some(base) = base {
            if let Some(user_base) = user_base() {
                path.add_site(&user_base.join("lib").join(lib_name).join("site-packages"), Some(Overlay::UserSite));
            }
            path.add_prefix(&base, lib_name);
        }
        path.sites.extend(path.editable);
        path.sites
    }
}

fn user_base() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    if variable("PYTHONNOUSERSITE").is_some_and(|value| value != "0") {
        return None;
    }
    variable("PYTHONUSERBASE").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".local")))
}

struct ImportPath<'a> {
    reader: &'a Reader<'a>,
    sites: Vec<Site>,
    /// Found through import hooks, which Python asks after every folder.
    editable: Vec<Site>,
}

impl ImportPath<'_> {
    /// Whether `folder` exists and is new to the path.
    fn add(&mut self, folder: &Path, overlay: Option<Overlay>) -> bool {
        self.reader.touching(folder);
        let Ok(real) = folder.canonicalize() else { return false };
        if self.sites.iter().any(|site| site.path.canonicalize().is_ok_and(|known| known == real)) {
            return false;
        }
        let Some(site) = Site::folder(self.reader, absolute(folder), overlay) else { return false };
        self.sites.push(site);
        true
    }

    /// Python's own layout, and those of Red Hat and Debian.
    fn add_prefix(&mut self, prefix: &Path, lib_name: &str) {
        for folder in [
            format!("local/lib64/{lib_name}/site-packages"),
            format!("local/lib/{lib_name}/dist-packages"),
            format!("lib/{lib_name}/site-packages"),
            format!("lib64/{lib_name}/site-packages"),
            "lib/python3/dist-packages".to_owned(),
        ] {
            self.add_site(&prefix.join(folder), None);
        }
    }

    /// A site folder, then the folders that its `.pth` files name.
    fn add_site(&mut self, folder: &Path, overlay: Option<Overlay>) {
        if !self.add(folder, overlay) {
            return;
        }
        let Some(site) = self.sites.last() else { return };
        let texts_of = |is_it: fn(&str) -> bool| -> Vec<String> {
            site.names.iter().filter(|name| is_it(name)).filter_map(|name| site.text(self.reader, name)).collect()
        };
        let path_files = texts_of(|name| name.ends_with(".pth") && !name.starts_with('.'));
        let finders = texts_of(|name| name.starts_with("__editable__") && name.ends_with("_finder.py"));
        for line in path_files.iter().flat_map(|text| text.lines()).map(str::trim_end) {
            if !line.is_empty() && !["#", "import ", "import\t"].iter().any(|start| line.starts_with(start)) {
                self.add(&folder.join(line), overlay);
            }
        }
        // setuptools writes: MAPPING: dict[str, str] = {'torch': '/src/pytorch/torch'}
        let mappings = finders.iter().filter_map(|text| text.lines().find(|line| line.starts_with("MAPPING")));
        let packages = mappings.flat_map(|line| line.split(['\'', '"'])).filter(|text| text.starts_with('/'));
        self.editable.extend(packages.filter_map(|package| Site::single_package(Path::new(package))));
    }
}
