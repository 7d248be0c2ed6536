//! Builds that are only asked for: by a requirement, a list of them, a project's files or a Dockerfile.

mod formats;

use std::path::Path;

use super::{Piece, Reader};
use crate::facts::project::NotRead;
use crate::facts::{Project, Unread};
use crate::packaging::known::Known;
use crate::packaging::version::normalised;
use crate::probe::host::read_text;
use formats::Files;
pub use formats::Kind;

/// Whether a name that is no file was meant as a requirement.
pub fn is_requirement(name: &str) -> bool {
    let package = name.split(['[', '=', '<', '>', '~', '!', ' ']).next().unwrap_or_default();
    !package.contains('/')
        && (name.contains(['=', '<', '>']) || Known::named(&normalised(package)).is_some_and(Known::is_of_framework))
}

pub fn read_one(reader: &Reader, requirement: &str) -> Result<(), Unread> {
    publish(reader, formats::read_requirement(requirement).map_err(refusal)?);
    Ok(())
}

pub fn read(reader: &Reader, path: &Path, kind: Kind) -> Result<(), Unread> {
    publish(
        reader,
        formats::read(&Files::new(&read_text, &|path| reader.touching(path)), path, kind).map_err(refusal)?,
    );
    Ok(())
}

/// A project that has no environment yet.
pub fn read_project(reader: &Reader, folder: &Path) {
    if let Some(project) = formats::read_folder(&Files::new(&read_text, &|path| reader.touching(path)), folder) {
        publish(reader, project);
    }
}

fn publish(reader: &Reader, project: Project) {
    reader.files.channel.publish(&Piece::Project(Box::new(project)));
}

fn refusal(fault: NotRead) -> Unread {
    super::unread(fault.place.as_ref(), fault.message)
}
