//! From PTX's text to instructions.

use std::collections::HashMap;

use super::warp::Register;

pub struct Module {
    /// As in `sm_80`.
    pub target: u32,
    /// Major times ten, plus minor.
    pub version: u32,
    pub kernels: HashMap<String, Kernel>,
}

pub struct Kernel {
    pub parameter_bytes: Vec<usize>,
    pub(crate) registers: usize,
    pub(crate) code: Vec<Instruction>,
}

pub(crate) struct Instruction {
    /// A predicate, and the value that it must have.
    pub guard: Option<(usize, bool)>,
    pub operation: Operation,
    /// The bits that the result keeps.
    pub mask: u64,
    /// With each vector laid out flat, and each address as its register and then its offset.
    pub operands: Vec<Operand>,
}

#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Register(usize),
    Number(u64),
    Parameter(usize),
    Thread,
    Threads,
    Block,
    Blocks,
    Sm,
}

#[derive(Clone, Copy)]
pub(crate) enum Operation {
    /// A function of up to three operands, which are held zero-extended, for all lanes at once.
    Plain(fn([&Register; 3]) -> Register),
    Split,
    MultiplyAdd,
    /// With the depth of the product: 8 or 16.
    Matrix(usize),
    Load,
    Store {
        words_each: usize,
    },
    Atomic {
        combine: fn(u64, u64) -> u64,
        words: usize,
        returns: bool,
    },
    Branch,
    Return,
}

fn float(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

fn operation(opcode: &str) -> Option<Operation> {
    use Operation::*;
    macro_rules! plain {
        ($function:expr) => {
            Plain(|[a, b, c]| {
                let function: fn(u64, u64, u64) -> u64 = $function;
                std::array::from_fn(|lane| function(a[lane], b[lane], c[lane]))
            })
        };
    }
    Some(match opcode {
        "mov.u32" | "mov.u64" | "mov.f32" | "ld.param.u32" | "ld.param.u64" | "cvta.to.global.u64" | "cvt.u64.u32" => {
            plain!(|a, _, _| a)
        }
        "add.u32" | "add.u64" | "add.s64" => plain!(|a, b, _| a.wrapping_add(b)),
        "sub.u32" => plain!(|a, b, _| a.wrapping_sub(b)),
        "mul.lo.u32" | "mul.wide.u32" => plain!(|a, b, _| a.wrapping_mul(b)),
        "mad.lo.u32" | "mad.lo.s32" | "mad.lo.u64" | "mad.wide.u32" => {
            plain!(|a, b, c| a.wrapping_mul(b).wrapping_add(c))
        }
        "and.b32" => plain!(|a, b, _| a & b),
        "or.b32" => plain!(|a, b, _| a | b),
        "xor.b32" => plain!(|a, b, _| a ^ b),
        "shr.u32" => plain!(|a, b, _| a >> b.min(32)),
        "selp.b32" => plain!(|a, b, c| if c != 0 { a } else { b }),
        "setp.eq.u32" => plain!(|a, b, _| (a == b).into()),
        "setp.ne.u32" => plain!(|a, b, _| (a != b).into()),
        "setp.lt.u32" | "setp.lt.u64" => plain!(|a, b, _| (a < b).into()),
        "setp.ge.u32" => plain!(|a, b, _| (a >= b).into()),
        "mul.f32" => plain!(|a, b, _| (float(a) * float(b)).to_bits().into()),
        "sub.f32" => plain!(|a, b, _| (float(a) - float(b)).to_bits().into()),
        "cvt.rni.s64.f32" => plain!(|a, _, _| (float(a).round_ties_even() as i64).cast_unsigned()),
        "mov.b64" => Split,
        "fma.rn.f32" => MultiplyAdd,
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32" => Matrix(8),
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" => Matrix(16),
        "ld.global.u32" | "ld.global.v4.u32" | "ld.global.v4.b32" => Load,
        "st.global.u32" | "st.global.v2.u32" | "st.global.v4.u32" => Store { words_each: 1 },
        "st.global.u64" => Store { words_each: 2 },
        "red.global.add.u64" => Atomic { combine: u64::wrapping_add, words: 2, returns: false },
        "red.global.or.b32" => Atomic { combine: |a, b| a | b, words: 1, returns: false },
        "atom.global.add.u32" => Atomic { combine: u64::wrapping_add, words: 1, returns: true },
        "bra" => Branch,
        "ret" => Return,
        _ => return None,
    })
}

impl Module {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.lines().map(|line| line.split("//").next().unwrap_or_default()).collect::<Vec<_>>().join("\n");
        let mut entries = text.split(".visible .entry");
        let header = entries.next().unwrap_or_default();
        let setting = |name: &str| {
            let value = header.lines().find_map(|line| line.strip_prefix(name)).ok_or(format!("no {name}"))?;
            value.trim().replace('.', "").parse().map_err(|_| format!("a bad {name}"))
        };
        let kernels = entries.map(kernel).collect::<Result<_, _>>()?;
        Ok(Self { target: setting(".target sm_")?, version: setting(".version")?, kernels })
    }
}

fn kernel(text: &str) -> Result<(String, Kernel), String> {
    let (name, rest) = text.split_once('(').ok_or("no parameters")?;
    let (parameters, rest) = rest.split_once(')').ok_or("no end of the parameters")?;
    let body = rest.split_once('{').and_then(|(_, body)| body.trim_end().strip_suffix('}')).ok_or("no body")?;
    let (mut names, mut parameter_bytes) = (HashMap::new(), Vec::new());
    for parameter in parameters.split(',') {
        let [".param", kind, name] = parameter.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(format!("a bad parameter: {parameter}"));
        };
        names.insert(name.to_owned(), Operand::Parameter(parameter_bytes.len()));
        parameter_bytes.push(if kind == ".u64" { 8 } else { 4 });
    }
    let specials = [
        ("%tid.x", Operand::Thread),
        ("%ntid.x", Operand::Threads),
        ("%ctaid.x", Operand::Block),
        ("%nctaid.x", Operand::Blocks),
        ("%smid", Operand::Sm),
    ];
    names.extend(specials.map(|(name, operand)| (name.to_owned(), operand)));

    let (mut statements, mut registers) = (Vec::new(), 0);
    for mut statement in body.split(';').map(str::trim).filter(|statement| !statement.is_empty()) {
        while let Some((label, rest)) = statement.split_once(':') {
            names.insert(label.to_owned(), Operand::Number(statements.len() as u64));
            statement = rest.trim_start();
        }
        let Some(declared) = statement.strip_prefix(".reg") else {
            statements.push(statement);
            continue;
        };
        for name in declared.split([' ', ',']).filter(|word| word.starts_with('%')).flat_map(expand) {
            names.insert(name, Operand::Register(registers));
            registers += 1;
        }
    }
    let code = statements
        .iter()
        .map(|it| instruction(it, &names).ok_or(format!("not understood: {it}")))
        .collect::<Result<_, _>>()?;
    Ok((name.trim().to_owned(), Kernel { parameter_bytes, registers, code }))
}

/// `%r<2>` is `%r0` and `%r1`.
fn expand(name: &str) -> Vec<String> {
    match name.strip_suffix('>').and_then(|rest| rest.split_once('<')) {
        Some((stem, count)) => (0..count.parse().unwrap_or(0)).map(|number: u32| format!("{stem}{number}")).collect(),
        None => vec![name.to_owned()],
    }
}

fn instruction(text: &str, names: &HashMap<String, Operand>) -> Option<Instruction> {
    let mut words =
        text.split(|c: char| c.is_whitespace() || ",{}".contains(c)).filter(|word| !word.is_empty()).peekable();
    let guard = match words.next_if(|word| word.starts_with('@')) {
        Some(word) => match names.get(word.trim_start_matches(['@', '!']))? {
            Operand::Register(register) => Some((*register, !word.contains('!'))),
            _ => return None,
        },
        None => None,
    };
    let opcode = words.next()?;
    let operand = |word: &str| {
        let hexadecimal = word.strip_prefix("0x").or(word.strip_prefix("0f"));
        let number = hexadecimal.map_or_else(|| word.parse(), |digits| u64::from_str_radix(digits, 16));
        names.get(word).copied().or(number.ok().map(Operand::Number))
    };
    let mut operands = Vec::new();
    for word in words {
        match word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(address) => {
                let (base, offset) = address.split_once('+').unwrap_or((address, "0"));
                operands.extend([operand(base)?, operand(offset)?]);
            }
            None => operands.push(operand(word)?),
        }
    }
    let mask = if opcode.contains("64") || opcode.contains(".wide") { u64::MAX } else { u32::MAX.into() };
    Some(Instruction { guard, operation: operation(opcode)?, mask, operands })
}
