//! Which of a project's pages tells how to install it.

use std::path::Path;

use super::super::files::tidied;
use super::super::{File, Files};
use super::command::{self, Command};
use super::is_inside;

/// The first of these that has a command is the guide, or else a page that one of them links to.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "README.md", "readme.md", "Readme.md", "README.MD", "README.rst", "INSTALL.md", "install.md", "docs/INSTALL.md",
    "docs/install.md", "docs/installation.md",
];
/// Words in the name of a page that tells how to install, the most telling first.
const GUIDES: [&str; 5] = ["install", "setup", "environment", "start", "usage"];
const MOST_LINKS: usize = 5;
/// Words in the name of a script that makes the environment.
const SCRIPTS: [&str; 5] = ["install", "setup", "env", "deps", "dependencies"];

pub struct Page {
    pub file: File,
    pub commands: Vec<Command>,
}

impl Page {
    fn open(files: &Files, folder: &Path, name: &str) -> Option<Self> {
        let file = files.afresh().open_if_there(&tidied(&folder.join(name))).ok()??;
        // Text that was pasted from a web page has spaces that do not break.
        let file = File::new(file.path, &file.text.replace('\u{a0}', " "));
        let commands =
            if name.ends_with(".sh") { command::all_in_script(&file.text) } else { command::all_in(&file.text) };
        Some(Self { file, commands })
    }

    fn installs_itself(&self) -> bool {
        self.commands.iter().any(Command::installs_the_folder)
    }

    /// Whether it installs a list or a framework.
    fn has_recipe(&self) -> bool {
        self.commands.iter().any(|it| it.files().next().is_some() || it.names_a_framework())
    }
}

/// The guide, and the README itself if that is another page.
pub fn guide(files: &Files, folder: &Path) -> Option<(Page, Option<Page>)> {
    let open = |name: &str| Page::open(files, folder, name);
    let mut pages = NAMES.iter().filter_map(|name| open(name));
    let front = pages.next()?;
    let mut other = None;
    if !front.has_recipe() {
        let says_more = |script: &Page| script.has_recipe() || (script.installs_itself() && !front.installs_itself());
        other = scripts_run(&front.file.text).filter_map(open).find(says_more);
    }
    if other.is_none() && front.commands.is_empty() {
        let linked = linked_guides(&front.file.text).into_iter().filter_map(open);
        other = pages.chain(linked).find(|page| !page.commands.is_empty());
    }
    Some(match other {
        Some(guide) => (guide, Some(front)),
        None => (front, None),
    })
}

/// The pages that may tell how to get a package, beside those that were `read`. The README is the last of those.
pub fn others(files: &Files, folder: &Path, read: &[&File]) -> Vec<File> {
    let linked = read.last().map(|front| linked_guides(&front.text)).unwrap_or_default();
    let paths = NAMES.iter().copied().chain(linked).map(|name| tidied(&folder.join(name)));
    let unread = paths.filter(|path| read.iter().all(|file| file.path != *path));
    unread.filter_map(|path| files.afresh().open_if_there(&path).ok()?).collect()
}

/// The scripts that `page` runs and that install something, each with the line that runs it.
pub fn scripts_with_commands(files: &Files, folder: &Path, page: &File) -> Vec<(Command, Page)> {
    let with_line = |name: &str| {
        let script = Page::open(files, folder, name).filter(|it| !it.commands.is_empty())?;
        Some((command::running(&page.text, name)?, script))
    };
    scripts_run(&page.text).filter_map(with_line).collect()
}

/// The project's own scripts that `text` has its reader run, and whose names promise an install.
fn scripts_run(text: &str) -> impl Iterator<Item = &str> {
    let commands = text.split(['\n', '`', '&']).map(|piece| piece.trim().trim_start_matches("$ "));
    let scripts = commands.filter_map(|command| {
        let shells = ["bash ", "sh ", "source ", ". ", "./"];
        shells.iter().find_map(|shell| command.strip_prefix(shell))?.split_whitespace().next()
    });
    let promises = |name: &&str| SCRIPTS.iter().any(|word| crate::text::file_name(name).contains(word));
    scripts.filter(|name| name.ends_with(".sh") && is_inside(Path::new(name))).filter(promises).take(MOST_LINKS)
}

/// The project's own pages that `text` links to, and whose names promise a guide.
fn linked_guides(text: &str) -> Vec<&str> {
    let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
    let pages = targets.filter(|it| it.ends_with(".md") && !it.contains(':'));
    // A page elsewhere is about the part of the project that it lies in.
    let is_general =
        |page: &&str| ["", ".", "doc", "docs"].contains(&crate::text::folder(page).trim_start_matches("./"));
    let rank = |page: &str| GUIDES.iter().position(|word| page.to_lowercase().contains(word));
    let mut guides = Vec::from_iter(pages.filter(is_general).filter(|page| rank(page).is_some()));
    guides.sort_by_key(|page| (rank(page), *page));
    guides.dedup();
    guides.truncate(MOST_LINKS);
    guides
}
