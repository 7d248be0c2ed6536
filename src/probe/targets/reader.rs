//! The worker's side of reading one target: it announces each file, and publishes what it finds.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::loading::{self, Loadable};
use super::{Piece, text_of, unread};
use crate::binary::loader::LinkMap;
use crate::facts::{Build, FilePath, Unread};
use crate::probe::host::Files;

pub struct Reader<'a> {
    pub(super) files: Files<'a>,
    /// Whether a file that cannot be read is worth reporting.
    reports_unread: bool,
    pub(super) resolves_libraries: bool,
    pub(super) builds: RefCell<Vec<Build>>,
    /// Resolving links takes a look-up for each step of a path, and most libraries share a few folders.
    real_folders: RefCell<HashMap<OsString, Option<PathBuf>>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(files: Files<'a>, resolves_libraries: bool) -> Self {
        Self {
            files,
            reports_unread: true,
            resolves_libraries,
            builds: RefCell::default(),
            real_folders: RefCell::default(),
        }
    }

    pub(super) fn quiet(&self) -> Reader<'_> {
        Reader { reports_unread: false, ..Reader::new(Files { ..self.files }, false) }
    }

    pub(super) fn touching(&self, path: &Path) {
        self.files.channel.reading(path);
    }

    /// With the links in its folder resolved.
    pub(super) fn in_real_folder(&self, path: &Path) -> PathBuf {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return path.to_owned() };
        let mut known = self.real_folders.borrow_mut();
        match known.entry(folder.into()).or_insert_with(|| folder.canonicalize().ok()) {
            Some(real) => real.join(name),
            None => path.to_owned(),
        }
    }

    /// Without the `..` steps that `$ORIGIN` leaves, where that means the same file.
    pub(super) fn tidied(&self, path: &Path) -> FilePath {
        let is_untidy = path.is_relative() || path.iter().any(|part| part == "..");
        if is_untidy { text_of(&self.in_real_folder(path)) } else { text_of(path) }
    }

    pub(super) fn found(&self, build: Build) {
        self.files.channel.publish(&Piece::Build(Box::new(build.clone())));
        self.builds.borrow_mut().push(build);
    }

    pub(super) fn resolve_libraries(&self, subject: &Loadable) {
        // Whether a package links is part of whether it fits, so `compat` asks it too.
        if self.resolves_libraries || matches!(subject, Loadable::Python { .. }) {
            self.files.channel.publish(&Piece::Loading(loading::resolve(self, subject)));
        } else if subject.is_program() {
            self.files.channel.publish(&Piece::Loading(loading::driver_alone(self, subject)));
        }
    }

    pub(super) fn check_limit(&self, process: &LinkMap) {
        if process.is_beyond_limit()
            && let Some(program) = process.objects.first()
        {
            self.could_not_read(&program.found.path, "it needs more than 4,096 libraries, and the rest were left out");
        }
    }

    pub(super) fn could_not_load(&self, library: &Path, why: impl Display) {
        self.files.channel.publish(&Piece::Unread(Unread { is_needed: true, ..unread(library, why) }));
    }

    pub(super) fn could_not_read(&self, path: &Path, why: impl Display) {
        if self.reports_unread {
            self.files.channel.publish(&Piece::Unread(unread(path, why)));
        }
    }
}
