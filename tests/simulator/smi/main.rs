//! Prints the machine file for the nvidia-smi report on standard input.
//!
//! usage: nvidia-smi -q -x | cargo run -p simulated-driver --example machine_from_smi

use simulated_driver::smi;

fn main() -> std::io::Result<()> {
    print!("{}", smi::machine_file(&std::io::read_to_string(std::io::stdin())?));
    Ok(())
}
