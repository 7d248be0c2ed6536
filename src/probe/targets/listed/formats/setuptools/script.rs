//! What a plain `setup.py` passes to `setup()`, worked out without running it: literals, names that are bound to them,
//! and a requirements file that it opens. All else is unknown.

use std::cell::Cell;
use std::collections::HashMap;

use super::super::requirement;
use super::tokens::{self, Placed, Statement, Token};
use super::values::Value;

/// Names may be made of each other, and so double at each step.
const MOST_VALUES: usize = 200_000;
const LARGEST_VALUE: usize = 5000;

#[derive(Default)]
struct Script<'a> {
    names: HashMap<&'a str, Value>,
    /// Each function's body.
    functions: HashMap<&'a str, Vec<&'a [Placed]>>,
    /// Each function's `def` lines, which have the defaults of its arguments.
    signatures: HashMap<&'a str, Vec<&'a [Placed]>>,
    spent: Cell<usize>,
}

/// The error has a line and a reason.
pub fn arguments_of_setup(text: &str) -> Result<Vec<(String, Value)>, (usize, &'static str)> {
    let statements = tokens::statements(text).map_err(|line| (line, "it could not be parsed as Python"))?;
    let (mut script, mut calls) = (Script::default(), Vec::new());
    let mut blocks: Vec<&Statement> = Vec::new();
    for statement in &statements {
        blocks.retain(|block| block.indent < statement.indent);
        let tokens = &statement.tokens[..];
        if blocks.iter().any(|block| is_for_own_option(&block.tokens)) && call_of_setup(tokens).is_none() {
            continue;
        }
        let function =
            blocks.iter().find(|block| block.tokens[0].word() == Some("def")).and_then(|it| it.tokens.get(1)?.word());
        if let Some(name) = function {
            script.functions.entry(name).or_default().push(tokens);
        }
        let is_conditional = blocks.iter().any(|block| is_condition(&block.tokens));
        if let Some(arguments) = call_of_setup(tokens) {
            calls.push((tokens[0].line, script.table(arguments, '=')));
        } else if tokens.last().is_some_and(|last| last.is(':')) {
            script.open_block(tokens);
            blocks.push(statement);
        } else if is_condition(tokens)
            && let Some(colon) = tokens.iter().position(|it| it.is(':'))
        {
            script.run(&tokens[colon + 1..], true);
        } else {
            // A function may be called any number of times, or never.
            let changes_outer = function.is_some()
                && tokens.get(1).is_some_and(|it| !it.is('='))
                && tokens[0].word().is_some_and(|name| script.is_outer(name, function));
            script.run(tokens, is_conditional || changes_outer);
        }
    }
    match (calls.pop(), calls.is_empty()) {
        (Some((_, Value::Table(arguments))), true) => Ok(arguments),
        (Some((line, _)), _) => Err((line, "its requirements are worked out when it is run")),
        (None, _) => Err((1, "it has no plain call of setup")),
    }
}

fn is_condition(tokens: &[Placed]) -> bool {
    let is_main = tokens.get(1).and_then(Placed::word) == Some("__name__");
    matches!(tokens[0].word(), Some("if" | "elif" | "else" | "for" | "while" | "except" | "case")) && !is_main
}

/// `if "--cpu" in sys.argv:`, which no installer makes true.
fn is_for_own_option(tokens: &[Placed]) -> bool {
    let [first, Placed { token: Token::Text(option), .. }, rest @ ..] = tokens else { return false };
    let is_in_arguments = rest.len() == 5 && rest.iter().filter_map(Placed::word).eq(["in", "sys", "argv"]);
    first.word() == Some("if") && option.starts_with("--") && is_in_arguments
}

fn call_of_setup(tokens: &[Placed]) -> Option<&[Placed]> {
    match tokens {
        [first, ..] if first.word() == Some("def") => None,
        [.., name, Placed { token: Token::Group('(', arguments), .. }] if name.word() == Some("setup") => {
            Some(arguments)
        }
        _ => None,
    }
}

fn flattened<'a>(tokens: &'a [Placed], all: &mut Vec<&'a Token>) {
    for placed in tokens {
        match &placed.token {
            Token::Group(_, inner) => flattened(inner, all),
            token => all.push(token),
        }
    }
}

fn pieces(tokens: &[Placed], sign: char) -> impl Iterator<Item = &[Placed]> {
    tokens.split(move |it| it.is(sign)).filter(|piece| !piece.is_empty())
}

impl<'a> Script<'a> {
    /// Whether a function uses a name that it has not bound itself.
    fn is_outer(&self, name: &str, function: Option<&str>) -> bool {
        let body = function.and_then(|function| self.functions.get(function)).into_iter().flatten();
        !body.take(1000).any(|tokens| tokens[0].word() == Some(name) && tokens.get(1).is_some_and(|it| it.is('=')))
    }

    /// `with open(…) as NAME:` and `for NAME in …:` pass a file on.
    fn open_block(&mut self, tokens: &'a [Placed]) {
        let (name, source) = match tokens {
            [with, source @ .., as_, name, _] if with.word() == Some("with") && as_.word() == Some("as") => {
                (name, source)
            }
            [for_, name, _, source @ .., _] if for_.word() == Some("for") => (name, source),
            [def, name, ..] if let (Some("def"), Some(name)) = (def.word(), name.word()) => {
                return self.signatures.entry(name).or_default().push(tokens);
            }
            _ => return,
        };
        let value = self.file_in(source).unwrap_or(Value::Unknown(name.line));
        self.names.extend(name.word().map(|name| (name, value)));
    }

    fn run(&mut self, tokens: &'a [Placed], is_conditional: bool) {
        let tokens = if tokens.first().and_then(Placed::word) == Some("del") { &tokens[1..] } else { tokens };
        let [first, rest @ ..] = tokens else { return };
        let Some(name) = first.word() else { return };
        // A function may change a list that it is handed.
        if let [Placed { token: Token::Group('(', arguments), .. }] = rest
            && name != "print"
        {
            for handed in arguments.iter().filter_map(Placed::word) {
                if let Some(Value::List(items)) = self.names.get_mut(handed) {
                    items.push(Value::Unknown(first.line));
                }
            }
        }
        let (key, rest) = match rest {
            [Placed { token: Token::Group('[', key), .. }, rest @ ..] => (Some(self.value(key)), rest),
            _ => (None, rest),
        };
        let known = self.names.remove(name);
        if let Some(known) = &known {
            self.names.insert(name, known.clone());
            self.spent.set(self.spent.get() + known.size() / 20);
        }
        let value = match (key, known) {
            (None, known) => self.changed(known, rest, is_conditional, first.line),
            (Some(Value::Text(key, _)), Some(Value::Table(mut entries))) => {
                let known = entries.iter().position(|(other, _)| *other == key).map(|at| entries.remove(at).1);
                let known = known.or(if is_conditional { Some(Value::List(Vec::new())) } else { None });
                entries.extend(self.changed(known, rest, is_conditional, first.line).map(|value| (key, value)));
                Some(Value::Table(entries))
            }
            (Some(_), _) => Some(Value::Unknown(first.line)),
        };
        if let Some(value) = value {
            let is_too_large = value.size() > LARGEST_VALUE || self.spent.get() > MOST_VALUES;
            self.names.insert(name, if is_too_large { Value::Unknown(first.line) } else { value });
        }
    }

    /// What a value is after `= …`, `+= …` or `.append(…)`.
    fn changed(&self, known: Option<Value>, tokens: &[Placed], is_conditional: bool, line: usize) -> Option<Value> {
        let new = |tokens| match self.value(tokens) {
            // A loop over a file's lines keeps those that are requirements.
            file @ Value::File(..) if self.is_passed_on(tokens) => file,
            value if is_conditional => value.doubtful(),
            value => value,
        };
        // `NAME: TYPE = …`
        let tokens = match tokens.iter().position(|it| it.is('=')) {
            Some(at) if tokens[0].is(':') => &tokens[at..],
            _ => tokens,
        };
        Some(match (tokens, known) {
            ([equals, value @ ..], known) if equals.is('=') => match (known, new(value)) {
                (Some(known), value) if is_conditional && known != value => known.doubtful().joined(value),
                (_, value) => value,
            },
            ([plus, equals, value @ ..], Some(Value::Text(text, line)))
                if plus.is('+') && equals.is('=') && !value.is_empty() =>
            {
                Value::Perhaps(text, line)
            }
            ([plus, equals, value @ ..], Some(known)) if plus.is('+') && equals.is('=') => known.joined(new(value)),
            ([dot, method, Placed { token: Token::Group('(', inner), .. }], Some(known)) if dot.is('.') => {
                match method.word()? {
                    "append" | "extend" | "update" | "add" => known.joined(new(inner)),
                    "close" | "sort" => known,
                    _ => Value::Unknown(line),
                }
            }
            (_, Some(_)) => Value::Unknown(line),
            (_, None) => return None,
        })
    }

    /// Whether it only uses a name that already stands for a file.
    fn is_passed_on(&self, tokens: &[Placed]) -> bool {
        tokens.first().and_then(Placed::word).is_some_and(|name| matches!(self.names.get(name), Some(Value::File(..))))
    }

    fn value(&self, tokens: &[Placed]) -> Value {
        let line = tokens.first().map_or(1, |first| first.line);
        if self.spent.get() > MOST_VALUES {
            return Value::Unknown(line);
        }
        let position = |word| tokens.iter().position(|it| it.word() == Some(word));
        if position("for").is_some() {
            return self.file_in(tokens).unwrap_or(Value::Unknown(line));
        }
        if let (Some(at_if), Some(at_else)) = (position("if"), position("else"))
            && at_if < at_else
            && tokens.len() < 200
        {
            return Value::List(vec![self.value(&tokens[..at_if]), self.value(&tokens[at_else + 1..])]).doubtful();
        }
        let terms: Vec<Value> = pieces(tokens, '+').map(|term| self.term(term)).collect();
        let texts: Option<String> =
            terms.iter().map(|term| if let Value::Text(text, _) = term { Some(text.as_str()) } else { None }).collect();
        match (&terms[..], texts) {
            ([only], _) => only.clone(),
            ([_, ..], Some(text)) => Value::Text(text, line),
            ([Value::Text(start, _), ..], None) => self.template(start, line),
            _ => Value::List(terms),
        }
    }

    /// `torch=={version}` is at least known to be about torch.
    fn template(&self, text: &str, line: usize) -> Value {
        match requirement::fault(text, &Default::default(), "").package {
            Some(name) => Value::Perhaps(name.into(), line),
            None => Value::Unknown(line),
        }
    }

    fn term(&self, tokens: &[Placed]) -> Value {
        let line = tokens[0].line;
        let texts: Option<String> = tokens
            .iter()
            .map(|it| if let Token::Text(text) = &it.token { Some(text.as_str()) } else { None })
            .collect();
        if let Some(text) = texts {
            return Value::Text(text, line);
        }
        let known = match tokens.iter().map(|it| &it.token).collect::<Vec<_>>()[..] {
            [Token::Template(text)] => Some(self.template(text, line)),
            [Token::Word(word)] if word == "None" => Some(Value::List(Vec::new())),
            [Token::Word(name)] => self.names.get(name.as_str()).cloned(),
            [Token::Group('{', inner)] if inner.iter().any(|it| it.word() == Some("for")) => self.by_name(inner),
            [Token::Group('{', inner)] => Some(self.table(inner, ':')),
            [Token::Group(_, inner)] if inner.iter().any(|it| it.word() == Some("for")) => self.file_in(inner),
            [Token::Group('(', inner)] if !inner.iter().any(|it| it.is(',')) => Some(self.value(inner)),
            [Token::Group(_, inner)] => {
                let item =
                    |item: &[Placed]| self.value(if item[0].is('*') && item.len() > 1 { &item[1..] } else { item });
                Some(Value::List(pieces(inner, ',').map(item).collect()))
            }
            [Token::Word(name), Token::Group('[', key)] => match (self.names.get(name.as_str()), self.value(key)) {
                (Some(table), Value::Text(key, _)) => table.entry(&key).cloned(),
                _ => None,
            },
            [Token::Word(name), Token::Group('(', inner)] => match name.as_str() {
                "dict" => Some(self.table(inner, '=')),
                "list" | "sorted" | "set" | "tuple" => Some(self.value(inner)),
                _ => self.returned(name).or_else(|| self.looked_up(name, inner)),
            },
            _ => None,
        };
        self.spent.set(self.spent.get() + known.as_ref().map_or(1, Value::size) / 4 + 1);
        known.or_else(|| self.file_in(tokens)).unwrap_or(Value::Unknown(line))
    }

    /// `KEY: VALUE` or `KEY=VALUE`, with commas between them.
    fn table(&self, tokens: &[Placed], sign: char) -> Value {
        let mut entries = Vec::new();
        for piece in pieces(tokens, ',') {
            match piece {
                [star, again, rest @ ..] if star.is('*') && again.is('*') => match self.value(rest) {
                    Value::Table(more) => entries.extend(more),
                    _ => return Value::Unknown(star.line),
                },
                [key, between, rest @ ..] if between.is(sign) => match (&key.token, sign) {
                    (Token::Word(key), '=') | (Token::Text(key), ':') => entries.push((key.clone(), self.value(rest))),
                    _ => return Value::Unknown(key.line),
                },
                _ => return Value::Unknown(piece[0].line),
            }
        }
        Value::Table(entries)
    }

    /// `None` for a function that is defined more than once.
    fn signature(&self, function: &str) -> Option<&'a [Placed]> {
        if let [only] = self.signatures.get(function)?[..] { Some(only) } else { None }
    }

    /// The list of strings that a function returns before it does anything else.
    fn returned(&self, function: &str) -> Option<Value> {
        self.signature(function)?;
        let is_docstring = |tokens: &&[Placed]| matches!(tokens, [Placed { token: Token::Text(_), .. }]);
        let first = self.functions.get(function)?.iter().copied().find(|it| !is_docstring(it))?;
        let [keyword, Placed { token: Token::Group('[', items), .. }] = first else { return None };
        let is_literal = items.iter().all(|it| it.is(',') || matches!(it.token, Token::Text(_)));
        if keyword.word() == Some("return") && is_literal { Some(self.term(&first[1..])) } else { None }
    }

    /// Hugging Face's projects index a list by name: `{b: a for a, b in (re.findall(…, x)[0] for x in _deps)}`.
    fn by_name(&self, tokens: &[Placed]) -> Option<Value> {
        let mut all = Vec::new();
        flattened(tokens, &mut all);
        let Token::Word(last) = all.last()? else { return None };
        let Value::List(items) = self.names.get(last.as_str())? else { return None };
        if !all.contains(&&Token::Word("findall".to_owned())) {
            return None;
        }
        let mut entries = Vec::new();
        for item in items {
            let Value::Text(text, _) = item else { return None };
            // Some keep the extras in the key.
            for ends in ["!=<>~ [", "!=<>~ "] {
                entries.push((text.split(|c| ends.contains(c)).next()?.to_owned(), item.clone()));
            }
        }
        Some(Value::Table(entries))
    }

    /// And they pick from it with `def deps_list(*pkgs): return [deps[pkg] for pkg in pkgs]`.
    fn looked_up(&self, function: &str, keys: &[Placed]) -> Option<Value> {
        let [[_, Placed { token: Token::Group('[', inner), .. }]] = self.functions.get(function)?[..] else {
            return None;
        };
        let [table, Placed { token: Token::Group('[', _), .. }, _, _, _, _] = &inner[..] else { return None };
        let table = self.names.get(table.word()?)?;
        let entry = |key| match self.value(key) {
            Value::Text(key, _) => table.entry(&key).cloned(),
            _ => None,
        };
        pieces(keys, ',').map(entry).collect::<Option<_>>().map(Value::List)
    }

    /// The one requirements file that an expression mentions, itself or through a function that it calls.
    fn file_in(&self, tokens: &[Placed]) -> Option<Value> {
        let line = tokens.first()?.line;
        let (mut own, mut called) = (Vec::new(), Vec::new());
        flattened(tokens, &mut own);
        for token in &own {
            if let Token::Word(name) = token
                && self.spent.get() <= MOST_VALUES
            {
                let before = called.len();
                self.functions.get(name.as_str()).into_iter().flatten().for_each(|body| flattened(body, &mut called));
                self.spent.set(self.spent.get() + (called.len() - before) / 10);
            }
        }
        // Code that names a framework may add it or leave it out.
        let names_framework = |token: &&Token| match token {
            Token::Text(text) | Token::Template(text) => {
                requirement::is_framework(text.split(|c| !requirement::is_in_name(c)).next().unwrap_or_default())
            }
            _ => false,
        };
        if own.iter().chain(&called).any(names_framework) || self.spent.get() > MOST_VALUES {
            return None;
        }
        let mut files = self.files_among(&own, true, line);
        if files.is_empty() {
            files = self.files_among(&called, false, line);
        }
        let may_add_folder = |token: &&Token| match token {
            Token::Text(text) => text.contains('/') || text.starts_with("req"),
            token => matches!(token, Token::Template(_)),
        };
        if files.is_empty()
            && !called.iter().any(may_add_folder)
            && let [name, Placed { token: Token::Group('(', arguments), .. }] = tokens
            && arguments.is_empty()
        {
            let mut defaults = Vec::new();
            flattened(self.signature(name.word()?)?, &mut defaults);
            files = self.files_among(&defaults, false, line);
        }
        files.dedup();
        if files.len() == 1 { files.pop() } else { None }
    }

    fn files_among(&self, tokens: &[&Token], follows_files: bool, line: usize) -> Vec<Value> {
        let (mut files, mut before) = (Vec::new(), "");
        for token in tokens {
            let text = match token {
                Token::Text(text) => text,
                Token::Word(name) => match self.names.get(name.as_str()) {
                    Some(Value::Text(text, _)) => text,
                    Some(file @ Value::File(..)) if follows_files => {
                        files.push(file.clone());
                        continue;
                    }
                    _ => continue,
                },
                _ => continue,
            };
            if (text.ends_with(".txt") || text.ends_with(".in")) && !text.contains('*') {
                let name = text.trim_start_matches('/');
                // A path may be joined from its parts, or by the function that opens it.
                let folders =
                    [before.trim_matches('/'), ".", "requirements"].into_iter().filter(|folder| !folder.is_empty());
                files.push(Value::File(folders.map(|folder| format!("{folder}/{name}")).collect(), line));
            }
            before = text;
        }
        files
    }
}
