//! Just enough of the shell's grammar to find a script's simple commands. Nothing is expanded or run.

/// A command's words, unquoted, and the number of the line that each stands on.
pub type Command = Vec<(u32, String)>;

#[derive(Default)]
struct Reader {
    commands: Vec<Command>,
    command: Command,
    word: Option<(u32, String)>,
    quote: Option<char>,
    /// How many parentheses of a `$(…)` are open.
    depth: usize,
}

impl Reader {
    fn end_word(&mut self) {
        self.command.extend(self.word.take());
    }

    fn end_command(&mut self) {
        self.end_word();
        if !self.command.is_empty() {
            self.commands.push(std::mem::take(&mut self.command));
        }
    }

    fn push(&mut self, number: u32, letter: Option<char>) {
        self.word.get_or_insert((number, String::new())).1.extend(letter);
    }

    /// Returns the word that ends a here-document, if the line opens one.
    fn line(&mut self, number: u32, line: &str) -> Option<String> {
        let (mut letters, mut delimiter) = (line.char_indices().peekable(), None);
        while let Some((at, letter)) = letters.next() {
            match (self.quote, letter) {
                (Some(quote), _) if letter == quote => self.quote = None,
                (None | Some('"'), '\\') if letters.peek().is_none() => return delimiter,
                (None | Some('"'), '\\') => self.push(number, letters.next().map(|(_, escaped)| escaped)),
                (None, '"' | '\'') => {
                    self.quote = Some(letter);
                    self.push(number, None);
                }
                (None, '`') => {
                    self.quote = Some(letter);
                    self.push(number, Some('$'));
                }
                (None, '(') if self.depth > 0 || line[..at].ends_with('$') => self.depth += 1,
                (None, ')') if self.depth > 0 => self.depth -= 1,
                (None, _) if self.depth > 0 => self.push(number, Some(letter)),
                (None, '#') if self.word.is_none() => break,
                (None, ';' | '&' | '|' | '(' | ')') => self.end_command(),
                (None, '<')
                    if line[at..].starts_with("<<") && !line[at..].starts_with("<<<") && !line[..at].ends_with('<') =>
                {
                    let word = line[at + 2..].trim_start_matches(['-', ' ', '"', '\'', '\\']);
                    let word = word.split(|c: char| !c.is_alphanumeric() && c != '_').next();
                    delimiter = word.filter(|word| word.starts_with(char::is_alphabetic)).map(str::to_owned);
                }
                (None, _) if letter.is_whitespace() => self.end_word(),
                _ => self.push(number, Some(letter)),
            }
        }
        if self.quote.is_none() {
            self.end_command();
        }
        delimiter
    }
}

#[derive(Default)]
pub struct Outline {
    pub commands: Vec<Command>,
    /// The lines that are in a here-document or begin inside quotes, in order.
    pub text_lines: Vec<u32>,
}

pub fn outline(script: &str) -> Outline {
    let (mut reader, mut awaited, mut text_lines) = (Reader::default(), None, Vec::new());
    for (number, line) in (1..).zip(script.lines()) {
        if awaited.is_some() || reader.quote.is_some() {
            text_lines.push(number);
        }
        awaited = match awaited {
            Some(delimiter) if line.trim() == delimiter => None,
            Some(delimiter) => Some(delimiter),
            None => reader.line(number, line),
        };
    }
    reader.end_command();
    Outline { commands: reader.commands, text_lines }
}

/// The branches, loops and functions that are open, as a script is read from its start.
#[derive(Default)]
pub struct Blocks(usize);

impl Blocks {
    /// Takes in the next command, and tells whether it lies in one of them.
    pub fn holds(&mut self, command: &Command) -> bool {
        match keyword(command) {
            "if" | "case" | "for" | "while" | "until" | "{" => self.0 += 1,
            "function" if command.iter().any(|(_, word)| word == "{") => self.0 += 1,
            "fi" | "esac" | "done" | "}" => self.0 = self.0.saturating_sub(1),
            _ => {}
        }
        self.0 > 0
    }
}

/// As in `[ -d x ] && …`, which makes a condition without opening a block.
pub fn is_test(command: &Command) -> bool {
    ["[", "[[", "test"].contains(&keyword(command))
}

fn keyword(command: &Command) -> &str {
    let mut words = command.iter().map(|(_, word)| word.as_str());
    words.find(|word| !["then", "else", "do"].contains(word)).unwrap_or_default()
}
