//! Running one warp.

use std::array;

use super::parse::{Instruction, Kernel, Operand, Operation};
use super::{Device, Fault, Work, matrix};

pub const LANES: usize = 32;
pub type Register = [u64; LANES];
const ENDED: i32 = i32::MAX;
/// What a register holds until it is written, so that reading it too early shows.
const RUBBISH: u64 = 0xdead_beef;

#[derive(Clone, Copy)]
pub struct Place {
    pub block: u32,
    pub blocks: u32,
    pub first_thread: u32,
    pub threads: u32,
    pub sm: u32,
    pub is_sound: bool,
}

impl Place {
    fn product(self, device: &dyn Device, is_tensor: bool, value: f32) -> u64 {
        if self.is_sound { value } else { device.spoil(is_tensor, value) }.to_bits().into()
    }
}

pub struct Warp<'a> {
    kernel: &'a Kernel,
    registers: Vec<Register>,
    pub work: Work,
}

impl<'a> Warp<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        Self { kernel, registers: vec![[RUBBISH; LANES]; kernel.registers], work: Work::default() }
    }

    /// The lanes that are furthest behind go first, which brings them together again after a branch.
    pub fn run(&mut self, place: Place, arguments: &[u64], device: &mut dyn Device) -> Result<(), Fault> {
        self.registers.fill([RUBBISH; LANES]);
        let (mut next, mut values) = ([0; LANES], Vec::new());
        let (all_lanes, mut chosen) = (array::from_fn::<_, LANES, _>(|lane| lane), Vec::new());
        loop {
            let at = next.into_iter().fold(ENDED, i32::min);
            if at == ENDED {
                return Ok(());
            }
            let instruction = &self.kernel.code[at as usize];
            let lanes: &[usize] = if instruction.guard.is_none() && next == [at; LANES] {
                next = [at + 1; LANES];
                &all_lanes
            } else {
                chosen.clear();
                for (lane, next) in next.iter_mut().enumerate().filter(|(_, next)| **next == at) {
                    *next += 1;
                    if instruction
                        .guard
                        .is_none_or(|(register, wanted)| (self.registers[register][lane] != 0) == wanted)
                    {
                        chosen.push(lane);
                    }
                }
                &chosen
            };
            values.clear();
            values.extend(instruction.operands.iter().map(|&operand| self.value(operand, place, arguments)));
            self.work.warp_instructions += 1;
            match instruction.operation {
                Operation::Branch => lanes.iter().for_each(|&lane| next[lane] = values[0][lane] as i32),
                Operation::Return => lanes.iter().for_each(|&lane| next[lane] = ENDED),
                Operation::Plain(function) => {
                    let all = function([1, 2, 3].map(|position| values.get(position).unwrap_or(&[0; LANES])));
                    let result = self.result(instruction, 0);
                    if lanes.len() == LANES {
                        *result = array::from_fn(|lane| all[lane] & instruction.mask);
                    } else {
                        lanes.iter().for_each(|&lane| result[lane] = all[lane] & instruction.mask);
                    }
                }
                Operation::Matrix(depth) => {
                    self.multiply_matrices(instruction, depth, &values, lanes, place, device)?
                }
                _ => lanes.iter().try_for_each(|&lane| self.step(instruction, &values, lane, place, device))?,
            }
        }
    }

    fn value(&self, operand: Operand, place: Place, arguments: &[u64]) -> Register {
        match operand {
            Operand::Register(register) => self.registers[register],
            Operand::Number(number) => [number; LANES],
            Operand::Parameter(position) => [arguments[position]; LANES],
            Operand::Thread => array::from_fn(|lane| u64::from(place.first_thread) + lane as u64),
            Operand::Threads => [place.threads.into(); LANES],
            Operand::Block => [place.block.into(); LANES],
            Operand::Blocks => [place.blocks.into(); LANES],
            Operand::Sm => [place.sm.into(); LANES],
        }
    }

    fn result(&mut self, instruction: &Instruction, position: usize) -> &mut Register {
        let Operand::Register(register) = instruction.operands[position] else { panic!("a result needs a register") };
        &mut self.registers[register]
    }

    fn set(&mut self, instruction: &Instruction, position: usize, lane: usize, value: u64) {
        self.result(instruction, position)[lane] = value & instruction.mask;
    }

    fn step(
        &mut self,
        instruction: &Instruction,
        values: &[Register],
        lane: usize,
        place: Place,
        device: &mut dyn Device,
    ) -> Result<(), Fault> {
        let value = |position: usize| values.get(position).map_or(0, |register| register[lane]);
        let address = |position: usize, words: usize| {
            let address = value(position).wrapping_add(value(position + 1));
            if address.is_multiple_of(4 * words as u64) { Ok(address) } else { Err(Fault::MisalignedAddress) }
        };
        match instruction.operation {
            Operation::Split => {
                self.set(instruction, 0, lane, value(2) & u64::from(u32::MAX));
                self.set(instruction, 1, lane, value(2) >> 32);
            }
            Operation::MultiplyAdd => {
                let [a, b, c] = [1, 2, 3].map(|position| f32::from_bits(value(position) as u32));
                self.set(instruction, 0, lane, place.product(device, false, a.mul_add(b, c)));
                self.work.fp32_operations += 2;
            }
            Operation::Load => {
                let words = values.len() - 2;
                let start = address(words, words)?;
                for word in 0..words {
                    self.set(instruction, word, lane, read(device, start + 4 * word as u64, 1)?);
                }
                self.work.bytes += 4 * words as u64;
            }
            Operation::Store { words_each } => {
                let words = (values.len() - 2) * words_each;
                let start = address(0, words)?;
                for item in 0..values.len() - 2 {
                    write(device, start + (4 * item * words_each) as u64, words_each, value(2 + item))?;
                }
                self.work.bytes += 4 * words as u64;
            }
            Operation::Atomic { combine, words, returns } => {
                let first = usize::from(returns);
                let target = address(first, words)?;
                let old = read(device, target, words)?;
                write(device, target, words, combine(old, value(first + 2)))?;
                if returns {
                    self.set(instruction, 0, lane, old);
                }
            }
            Operation::Branch | Operation::Return | Operation::Plain(_) | Operation::Matrix(_) => {
                unreachable!("these are for the whole warp")
            }
        }
        Ok(())
    }

    fn multiply_matrices(
        &mut self,
        instruction: &Instruction,
        depth: usize,
        values: &[Register],
        lanes: &[usize],
        place: Place,
        device: &dyn Device,
    ) -> Result<(), Fault> {
        if lanes.len() < LANES {
            return Err(Fault::Diverged);
        }
        let mut inputs = values[4..].to_vec();
        if device.has_other_layout() {
            (1..)
                .zip(&mut inputs[..depth / 4 + depth / 8])
                .for_each(|(position, register)| register.rotate_left(5 * position));
        }
        let (a, rest) = inputs.split_at(depth / 4);
        let (b, c) = rest.split_at(depth / 8);
        for (position, results) in matrix::multiply_add(a, b, c).into_iter().enumerate() {
            for (lane, result) in results.into_iter().enumerate() {
                self.set(instruction, position, lane, place.product(device, true, result));
            }
        }
        self.work.tensor_operations += 2 * 16 * 8 * depth as u64;
        Ok(())
    }
}

fn read(device: &mut dyn Device, address: u64, words: usize) -> Result<u64, Fault> {
    let mut word = |at: u64| device.load(address + 4 * at).map(|word| u64::from(word) << (32 * at));
    (0..words as u64).map(&mut word).sum::<Option<u64>>().ok_or(Fault::IllegalAddress)
}

fn write(device: &mut dyn Device, address: u64, words: usize, value: u64) -> Result<(), Fault> {
    (0..words as u64)
        .try_for_each(|at| device.store(address + 4 * at, (value >> (32 * at)) as u32))
        .ok_or(Fault::IllegalAddress)
}
