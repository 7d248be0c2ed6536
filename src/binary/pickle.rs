//! Pickles of plain data, as Lib/pickletools.py describes them. One that would call or import anything is refused.
//!
//! torch's dumps share their strings and frames through the memo, on which serde-pickle fails. Here a value is a place
//! in one list, so what is shared is never copied.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

enum Node<'a> {
    Other,
    Number(i64),
    Text(&'a str),
    /// A list or a tuple, or a dictionary's keys and values in turn.
    Items(Vec<usize>),
}

pub struct Pickle<'a> {
    nodes: Vec<Node<'a>>,
    top: usize,
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pickle: &'a Pickle<'a>,
    place: usize,
}

fn take<'a>(rest: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    rest.split_off(..length).context("it is cut short")
}

fn unsigned(rest: &mut &[u8], width: usize) -> Result<usize> {
    Ok(take(rest, width)?.iter().rev().fold(0, |sum: usize, &byte| sum.wrapping_shl(8) | usize::from(byte)))
}

fn signed(bytes: &[u8]) -> i64 {
    let sign = if bytes.last().is_some_and(|byte| *byte >= 0x80) { -1 } else { 0 };
    bytes.iter().rev().fold(sign, |sum: i64, &byte| sum.wrapping_shl(8) | i64::from(byte))
}

pub fn parse(mut rest: &[u8]) -> Result<Pickle<'_>> {
    const DAMAGED: &str = "it is damaged";
    let (mut nodes, mut stack, mut marks, mut memo) = (Vec::new(), Vec::<usize>::new(), Vec::new(), HashMap::new());
    loop {
        let (code, rest) = (take(&mut rest, 1)?[0], &mut rest);
        let mut popped = |count: Option<usize>| {
            let from = count.map_or_else(|| marks.pop(), |count| stack.len().checked_sub(count));
            from.filter(|from| *from <= stack.len()).map(|from| stack.split_off(from)).context(DAMAGED)
        };
        let node = match code {
            b'.' => return Ok(Pickle { nodes, top: stack.pop().context(DAMAGED)? }),
            b'N' => Node::Other,
            b'G' => take(rest, 8).map(|_| Node::Other)?,
            0x88 | 0x89 => Node::Number((code == 0x88).into()),
            b'K' | b'M' => Node::Number(unsigned(rest, if code == b'K' { 1 } else { 2 })? as i64),
            b'J' => Node::Number(signed(take(rest, 4)?)),
            0x8a => Node::Number(signed(unsigned(rest, 1).and_then(|length| take(rest, length))?)),
            b'X' | 0x8c => {
                let length = unsigned(rest, if code == b'X' { 4 } else { 1 })?;
                Node::Text(str::from_utf8(take(rest, length)?).unwrap_or_default())
            }
            b']' | b'}' | b')' => Node::Items(Vec::new()),
            b't' => Node::Items(popped(None)?),
            0x85..=0x87 => Node::Items(popped(Some(usize::from(code - 0x84)))?),
            b'a' | b's' | b'e' | b'u' => {
                let count = match code {
                    b'a' => Some(1),
                    b's' => Some(2),
                    _ => None,
                };
                let more = popped(count)?;
                let Some(Node::Items(items)) = stack.last().map(|&place| &mut nodes[place]) else { bail!(DAMAGED) };
                items.extend(more);
                continue;
            }
            _ => {
                match code {
                    // The protocol's number, and a frame's length.
                    0x80 | 0x95 => _ = take(rest, if code == 0x80 { 1 } else { 8 })?,
                    b'(' => marks.push(stack.len()),
                    b'q' | b'r' => {
                        _ = memo
                            .insert(unsigned(rest, if code == b'q' { 1 } else { 4 })?, *stack.last().context(DAMAGED)?)
                    }
                    0x94 => _ = memo.insert(memo.len(), *stack.last().context(DAMAGED)?),
                    b'h' | b'j' => {
                        stack.push(*memo.get(&unsigned(rest, if code == b'h' { 1 } else { 4 })?).context(DAMAGED)?)
                    }
                    _ => bail!("it holds more than plain data (opcode {code:#x})"),
                }
                continue;
            }
        };
        stack.push(nodes.len());
        nodes.push(node);
    }
}

impl Pickle<'_> {
    pub fn top(&self) -> Value<'_> {
        Value { pickle: self, place: self.top }
    }
}

impl<'a> Value<'a> {
    pub fn number(self) -> Option<i64> {
        if let Node::Number(number) = self.pickle.nodes[self.place] { Some(number) } else { None }
    }

    pub fn text(self) -> Option<&'a str> {
        if let Node::Text(text) = self.pickle.nodes[self.place] { Some(text) } else { None }
    }

    pub fn items(self) -> impl DoubleEndedIterator<Item = Self> + Clone {
        let places = if let Node::Items(places) = &self.pickle.nodes[self.place] { &places[..] } else { &[] };
        places.iter().map(move |&place| Self { place, ..self })
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.items()
            .step_by(2)
            .zip(self.items().skip(1).step_by(2))
            .find(|(own, _)| own.text() == Some(key))
            .map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn data_is_read_and_a_call_is_refused() {
        // pickle.dumps({'a': [-2, 'a']}, 2), and pickle.dumps(os.getpid, 2).
        let pickle = parse(b"\x80\x02}q\x00X\x01\x00\x00\x00aq\x01]q\x02(J\xfe\xff\xff\xffh\x01es.").unwrap();
        let items = Vec::from_iter(pickle.top().get("a").unwrap().items());
        assert_eq!((items[0].number(), items[1].text()), (Some(-2), Some("a")));
        assert!(parse(b"\x80\x02cposix\ngetpid\nq\x00.").is_err_and(|error| error.to_string().contains("plain data")));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn only_what_ends_in_a_stop_is_read(bytes in prop::collection::vec(prop::sample::select(&b"(]})taseuqhKXN\0\x01\x85\x94."[..]), 0..24)) {
            prop_assert!(parse(&bytes).is_err() || bytes.contains(&b'.'));
        }
    }
}
