//! Every string that a saved report can hold is filled with a canary, and the report is redacted.
//! The strings are found from the types' schema, so a new field joins by itself.

use serde_json::{Map, Value, json};

use super::strings::StringType;
use super::{public, redact};
use crate::facts::Facts;
use crate::question::Question;

const CANARY: &str = "canary";

struct Filler<'a> {
    definitions: &'a Value,
    text: &'a str,
    untyped: Vec<String>,
}

impl Filler<'_> {
    /// Values of this schema which, between them, use every variant of every enum in it.
    fn values(&mut self, schema: &Value, path: &str) -> Vec<Value> {
        if let Some(name) = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next()) {
            return match (StringType::named(name), name) {
                (StringType::Typed(_), _) => vec![json!(self.text)],
                (StringType::Uuid, _) => vec![json!("c0ffee00-0000-0000-0000-000000000000")],
                (_, "PciAddress") => vec![json!("0000:01:00.0")],
                (_, "DriverVersion") => vec![json!("535.104.05")],
                (_, "Code") => vec![json!("sm_80")],
                (_, "CheckId") => vec![json!(crate::checks::CheckId::NoGpu)],
                (StringType::Numeric, _) => vec![json!("8.0")],
                (StringType::Untyped, _) => self.values(&self.definitions[name], path),
            };
        }
        if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            let present = choices.iter().filter(|choice| choice["type"] != "null");
            return present.flat_map(|choice| self.values(choice, path)).collect();
        }
        if let Some(fixed) = schema.get("const").or(schema["enum"].get(0)) {
            return vec![fixed.clone()];
        }
        match schema["type"].get(0).unwrap_or(&schema["type"]).as_str().unwrap() {
            "boolean" => vec![json!(false)],
            "integer" | "number" => vec![json!(1)],
            "string" => {
                self.untyped.push(path.to_owned());
                vec![json!(self.text)]
            }
            "array" => match schema["prefixItems"].as_array() {
                Some(parts) => self.rows(parts.iter().map(|part| (part, path.to_owned()))).map(Value::Array).collect(),
                None => vec![Value::Array(self.values(&schema["items"], path))],
            },
            _ => self.objects(schema, path),
        }
    }

    fn objects(&mut self, schema: &Value, path: &str) -> Vec<Value> {
        let Some(fields) = schema["properties"].as_object() else {
            let values = self.values(&schema["additionalProperties"], path);
            return values.into_iter().map(|value| json!({ "KEY": value })).collect();
        };
        let rows = self.rows(fields.iter().map(|(name, field)| (field, format!("{path}.{name}"))));
        rows.map(|row| Value::Object(fields.keys().cloned().zip(row).collect::<Map<_, _>>())).collect()
    }

    /// One value of each column in each row, with enough rows for the column that has the most.
    fn rows<'s, I>(&mut self, columns: I) -> impl Iterator<Item = Vec<Value>> + use<I>
    where
        I: Iterator<Item = (&'s Value, String)>,
    {
        let columns: Vec<Vec<Value>> = columns.map(|(schema, path)| self.values(schema, &path)).collect();
        let count = columns.iter().map(Vec::len).max().unwrap_or(1);
        (0..count).map(move |row| columns.iter().map(|column| column[row % column.len()].clone()).collect())
    }
}

fn filled<T: schemars::JsonSchema>(text: &str) -> (Vec<Value>, Vec<String>) {
    let schema = schemars::schema_for!(T).to_value();
    let mut filler = Filler { definitions: &schema["$defs"], text, untyped: Vec::new() };
    (filler.values(&schema, ""), filler.untyped)
}

/// Adds the name of each field that still holds a canary, with the name of the field around it.
fn find_survivors(value: &Value, place: [&str; 2], found: &mut Vec<String>) {
    match value {
        Value::String(text) if text.contains(CANARY) || text.contains("c0ffee") || text.contains("10.20.30") => {
            found.push(place.join("."));
        }
        Value::Array(items) => items.iter().for_each(|item| find_survivors(item, place, found)),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| find_survivors(field, [place[1], name], found)),
        _ => {}
    }
}

#[test]
fn only_what_gpucheck_wrote_itself_survives_redaction() {
    let disguises = [
        CANARY,
        "/usr/canary/lib:canary",
        "libcudnn_canary.so.9",
        "cu_canary",
        "2.1.0-canary+canary",
        "canary NVIDIA A100 10.20.30.40",
        "RuntimeError: 'canary' is not found in ./canary",
    ];
    for text in disguises {
        let (reports, untyped) = filled::<(Facts, Question)>(text);
        assert!(untyped.is_empty(), "give these a type from text::privacy: {untyped:#?}");
        let mut survivors = Vec::new();
        for report in reports {
            let (mut facts, question): (Facts, Question) = serde_json::from_value(report).unwrap();
            // Else the canary would be known as the user's own name, and be replaced for that alone.
            (facts.host_name, facts.user_name) = ("elsewhere".into(), None);
            let redacted = redact(&facts, &question).unwrap();
            find_survivors(&json!([redacted.facts, redacted.question]), ["", ""], &mut survivors);
        }
        survivors.sort();
        survivors.dedup();
        let public = [
            ".time",
            "cuda_home.variable",
            "doing.collective",
            "entries.collective",
            "failure.kind",
            "failure.phrase",
            "failure.text",
            "idle_directives.options",
            "refused.call",
            "script.unknown_options",
            "sightings.kind",
            "sightings.phrase",
            "sightings.text",
            "step.call",
            "survived.kind",
            "survived.phrase",
            "survived.text",
        ];
        assert_eq!(survivors, public, "{text}");
    }
}

#[test]
fn a_bare_string_is_noticed_and_blanked() {
    #[derive(schemars::JsonSchema, serde::Serialize)]
    struct Careless {
        owner: Option<Vec<String>>,
    }
    assert_eq!(filled::<Careless>(CANARY).1, [".owner"]);
    let mut tree = super::strings::tree_of(&Careless { owner: Some(vec![CANARY.to_owned()]) }).unwrap();
    super::strings::visit(&mut tree, &mut |kind, text| *text = super::Redactor::default().replace(kind, text));
    assert_eq!(json!(tree), json!({ "owner": [""] }));
}

/// A message that a worker writes must still make sense in a redacted report.
#[test]
fn gpuchecks_own_messages_keep_their_words() {
    let sentence = regex::Regex::new(r#""([a-z{][^"\n]*? [a-z]+ [^"\n]*)""#).unwrap();
    let placeholder = regex::Regex::new(r"\{[^}]*\}").unwrap();
    let source = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut pending = vec![source.join("probe"), source.join("binary")];
    let mut unknown = std::collections::BTreeSet::new();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        // That script's strings are the fields of a model that it builds.
        if path.ends_with("gpucheck_exercises.py") {
            continue;
        }
        if path.ends_with("tests.rs") {
            continue;
        }
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]").next().unwrap().lines().filter(|line| !line.trim().starts_with("//"));
        for literal in code.flat_map(|line| sentence.captures_iter(line)) {
            let plain = placeholder.replace_all(&literal[1], " ").to_lowercase();
            let words = plain.split(|c: char| !c.is_ascii_alphabetic());
            unknown.extend(words.filter(|word| !public::is_in_messages(word)).map(str::to_owned));
        }
    }
    assert!(unknown.is_empty(), "add these to words.txt: {}", Vec::from_iter(unknown).join(" "));
}
