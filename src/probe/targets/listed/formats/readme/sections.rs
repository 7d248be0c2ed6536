//! The sections of a README that a line lies in: Markdown's headings, and the folded blocks of HTML.

/// No README nests deeper, and each command keeps a copy of its titles.
const DEEPEST: usize = 12;
const LONGEST_TITLE: usize = 200;

#[derive(Default)]
pub struct Sections(Vec<(Level, String)>);

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Heading(usize),
    Folded,
}

impl Sections {
    /// `line` is not in a block of code.
    pub fn follow(&mut self, line: &str) {
        let rank = line.bytes().take_while(|&byte| byte == b'#').count();
        if rank > 0 && line[rank..].starts_with(' ') {
            while self.0.pop_if(|(level, _)| matches!(*level, Level::Heading(open) if open >= rank)).is_some() {}
            // The first rank holds the project's own title.
            self.open(Level::Heading(rank), if rank == 1 { "" } else { line });
        } else if let Some((_, title)) = line.split_once("<summary") {
            self.open(Level::Folded, title);
        }
        if line.contains("</details>")
            && let Some(start) = self.0.iter().rposition(|(level, _)| *level == Level::Folded)
        {
            self.0.truncate(start);
        }
    }

    fn open(&mut self, level: Level, title: &str) {
        if self.0.len() < DEEPEST {
            self.0.push((level, title.chars().take(LONGEST_TITLE).collect::<String>().to_lowercase()));
        }
    }

    /// In lower case, the outermost first.
    pub fn titles(&self) -> Vec<String> {
        self.0.iter().map(|(_, title)| title.clone()).collect()
    }
}
