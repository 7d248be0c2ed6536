//! An interpreter for the part of PTX that gpucheck's kernels use, after the "PTX ISA" manual.
//! It runs a warp at a time, so that the lanes can work together in `mma.sync`. What it does not know, it refuses.

mod matrix;
mod parse;
mod warp;

pub use parse::{Kernel, Module};

/// What a kernel runs on.
pub trait Device {
    /// `None` outside every allocation.
    fn load(&mut self, address: u64) -> Option<u32>;
    fn store(&mut self, address: u64, word: u32) -> Option<()>;
    fn sms(&self) -> u32;
    /// Whether the fragments of `mma.sync` lie in other lanes than the manual says.
    fn has_other_layout(&self) -> bool;
    fn is_sound(&self, sm: u32) -> bool;
    /// What an SM that is not sound makes of the result of a multiply-add.
    fn spoil(&self, is_tensor: bool, value: f32) -> f32;
}

/// What a launch did, counted as it ran.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    pub warp_instructions: u64,
    pub bytes: u64,
    pub fp32_operations: u64,
    pub tensor_operations: u64,
}

#[derive(Debug, PartialEq)]
pub enum Fault {
    IllegalAddress,
    MisalignedAddress,
    /// `mma.sync` was reached by only some lanes of a warp.
    Diverged,
}

impl Kernel {
    /// `arguments` has one value for each parameter. Blocks go to the SMs in turn.
    pub fn run(&self, blocks: u32, threads: u32, arguments: &[u64], device: &mut dyn Device) -> Result<Work, Fault> {
        assert!(threads.is_multiple_of(warp::LANES as u32) && arguments.len() == self.parameter_bytes.len());
        let mut warp = warp::Warp::new(self);
        for block in 0..blocks {
            for first_thread in (0..threads).step_by(warp::LANES) {
                let sm = block % device.sms();
                let place = warp::Place { block, blocks, first_thread, threads, sm, is_sound: device.is_sound(sm) };
                warp.run(place, arguments, device)?;
            }
        }
        Ok(warp.work)
    }
}
