//! One GPU as a process sees it: its memory with any flaws, its SMs, and a clock that counts the work done.
//!
//! Events read that clock, so speeds do not depend on how busy the machine running the tests is.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use crate::ptx::{Device, Fault, Kernel};

use crate::machine::load::{Event, Load};
use crate::{FILE, MACHINE, hang, log};

const OUT_OF_MEMORY: i32 = 2;
const INVALID_VALUE: i32 = 1;
const PAGE_BYTES: usize = 4096;
/// A launch that is repeated for as long as a test lasts sleeps this long for each instruction, to spare the processor.
const INSTRUCTION_TIME: Duration = Duration::from_nanos(500);

static CHIPS: LazyLock<Vec<Mutex<Chip>>> =
    LazyLock::new(|| (0..MACHINE.gpus.len()).map(|gpu| Mutex::new(Chip::new(gpu))).collect());
/// The start and size of each piece of host memory that the driver has allocated.
pub static PINNED: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());

pub fn chip(gpu: usize) -> MutexGuard<'static, Chip> {
    CHIPS[gpu].lock().unwrap()
}

/// The processes that play CUDA and NVML share a GPU's state through files that are there or not.
pub fn marker(gpu: usize, state: &str) -> PathBuf {
    FILE.with_file_name(format!("gpu{gpu}.{state}"))
}

pub struct Chip {
    gpu: usize,
    load: &'static Load,
    /// The address of its memory, far below any of the host's heap.
    base: u64,
    words: Vec<u32>,
    /// Offset and size.
    allocations: BTreeMap<usize, usize>,
    /// The start and end of the one that was last used.
    latest: (usize, usize),
    pub seconds: f64,
    pub is_timed: bool,
    timings: u64,
    launches: HashMap<String, u32>,
    products: Cell<u32>,
    /// To the word that loses one.
    writes: u32,
    /// What waiting for its work comes to, once something has gone wrong.
    mishap: Option<Event>,
}

impl Chip {
    fn new(gpu: usize) -> Self {
        let load = &MACHINE.gpus[gpu].load;
        Self {
            gpu,
            load,
            base: (gpu as u64 + 1) << 32,
            words: vec![0; load.free_kib * 256],
            allocations: BTreeMap::new(),
            latest: (0, 0),
            seconds: 0.0,
            is_timed: false,
            timings: 0,
            launches: HashMap::new(),
            products: Cell::new(0),
            writes: 0,
            mishap: None,
        }
    }

    pub fn free_bytes(&self) -> usize {
        self.words.len() * 4 - self.allocations.values().sum::<usize>()
    }

    pub fn allocate(&mut self, size: usize) -> Result<u64, i32> {
        let mut start = 0;
        for (&offset, &taken) in &self.allocations {
            if start + size <= offset {
                break;
            }
            start = (offset + taken).next_multiple_of(256);
        }
        if start + size > self.words.len() * 4 {
            return Err(OUT_OF_MEMORY);
        }
        self.allocations.insert(start, size);
        Ok(self.base + start as u64)
    }

    pub fn free(&mut self, address: u64) -> Result<(), i32> {
        let offset = address.wrapping_sub(self.base) as usize;
        self.latest = (0, 0);
        self.allocations.remove(&offset).map(drop).ok_or(INVALID_VALUE)
    }

    /// Which word of the memory an address leads to. Nearly all of a launch's time is spent here.
    fn cell(&mut self, address: u64) -> Option<usize> {
        let mut offset = address.wrapping_sub(self.base) as usize;
        if offset < self.latest.0 || offset >= self.latest.1 {
            let (start, size) =
                self.allocations.range(..=offset).next_back().filter(|(start, size)| offset < *start + *size)?;
            self.latest = (*start, start + size);
        }
        if let Some((from, to)) = self.load.alias
            && (from..from + PAGE_BYTES).contains(&offset)
        {
            offset = offset - from + to;
        }
        Some(offset / 4)
    }

    /// The words at an address, if they lie within one allocation of memory that has no flaw.
    fn sound_span(&mut self, address: u64, words: usize) -> Option<&mut [u32]> {
        let Load { stuck_bit: None, alias: None, dropped_write: None, .. } = self.load else { return None };
        let first = self.cell(address)?;
        ((first + words) * 4 <= self.latest.1).then(|| &mut self.words[first..first + words])
    }

    pub fn read(&mut self, address: u64, bytes: usize) -> Result<Vec<u32>, i32> {
        if let Some(span) = self.sound_span(address, bytes / 4) {
            return Ok(span.to_vec());
        }
        (0..bytes as u64 / 4).map(|word| self.load(address + 4 * word).ok_or(INVALID_VALUE)).collect()
    }

    pub fn write(&mut self, address: u64, words: &[u32]) -> Result<(), i32> {
        if let Some(span) = self.sound_span(address, words.len()) {
            span.copy_from_slice(words);
            return Ok(());
        }
        (0..).zip(words).try_for_each(|(at, &word)| self.store(address + 4 * at, word)).ok_or(INVALID_VALUE)
    }

    pub fn memory_rate(&self) -> f64 {
        2e6 * f64::from(self.load.memory_clock_mhz) * f64::from(self.load.bus_bits) / 8.0
    }

    pub fn pcie_rate(&self) -> f64 {
        let lanes = MACHINE.gpus[self.gpu].lanes.map_or(16, |[now, _]| now);
        // From generation 3, 8 GT/s doubling each time, with 128 bits sent as 130.
        f64::from(lanes) * 1e9 * 2_f64.powi(self.load.link_generation as i32 - 3) * 128.0 / 130.0
    }

    pub fn peer_rate(&self) -> f64 {
        let nvlinks = MACHINE.gpus[self.gpu].nvlinks.map(|[up, _]| 25e9 * f64::from(up));
        nvlinks.unwrap_or_else(|| self.pcie_rate()) * self.load.speed.peer
    }

    /// A copy by the driver. One that is timed is repeated for as long as a test lasts, so it leaves the processor idle.
    pub fn spend(&mut self, bytes: usize, rate: f64) {
        self.seconds += bytes as f64 / rate;
        if self.is_timed {
            std::thread::sleep(INSTRUCTION_TIME * (bytes / 64) as u32);
        }
    }

    pub fn launch(&mut self, name: &str, kernel: &Kernel, blocks: u32, threads: u32, arguments: &[u64]) {
        let launches = self.launches.entry(name.to_owned()).or_default();
        let mishap = self.load.mishap.as_ref().filter(|it| it.kernel == name && *launches >= it.launch);
        *launches += 1;
        if name == "burn" {
            fs::write(marker(self.gpu, "hot"), "").unwrap();
        }
        match mishap.map(|mishap| mishap.event) {
            Some(Event::Skip) => return,
            Some(event) => return self.mishap = Some(event),
            None => {}
        }
        let work = match kernel.run(blocks, threads, arguments, self) {
            Ok(work) => work,
            Err(Fault::IllegalAddress) => return self.mishap = Some(Event::Error(700)),
            Err(Fault::MisalignedAddress) => return self.mishap = Some(Event::Error(716)),
            Err(Fault::Diverged) => return self.mishap = Some(Event::Hang),
        };
        let cycles = f64::from(self.load.sms) * f64::from(self.load.clock_mhz) * 1e6 * self.load.speed.arithmetic;
        let lanes = if matches!(MACHINE.gpus[self.gpu].capability, (6 | 8, 0) | (7, _)) { 64.0 } else { 128.0 };
        let computing = work.fp32_operations as f64 / (2.0 * lanes * cycles)
            + work.tensor_operations as f64 / (2560.0 * cycles * self.load.speed.tensor);
        self.seconds += computing.max(work.bytes as f64 / (self.memory_rate() * self.load.speed.kernel_memory));
        if ["burn", "copy"].contains(&name) {
            std::thread::sleep(INSTRUCTION_TIME * (work.warp_instructions + work.tensor_operations / 256) as u32);
        }
    }

    /// The error that every call in the context now gives.
    pub fn sticky_error(&self) -> Result<(), i32> {
        match self.mishap {
            Some(Event::Error(code)) => Err(code),
            Some(Event::FallOffBus) if marker(self.gpu, "lost").exists() => Err(719),
            _ => Ok(()),
        }
    }

    pub fn wait(&self) -> Result<(), i32> {
        match self.mishap {
            Some(Event::Hang) => hang(),
            Some(Event::FallOffBus) => self.fall_off_bus(),
            _ => {}
        }
        self.sticky_error()
    }

    fn fall_off_bus(&self) {
        log(&format!("fell {}", self.gpu));
        fs::write(marker(self.gpu, "lost"), "").unwrap();
        if let Ok(mut kernel_log) = File::options().append(true).open(FILE.with_file_name("root/dev/kmsg")) {
            let uptime = fs::read_to_string(FILE.with_file_name("root/proc/uptime")).unwrap();
            let (seconds, bus) = (uptime.split('.').next().unwrap(), MACHINE.gpus[self.gpu].bus);
            writeln!(
                kernel_log,
                "4,2,{seconds}000000,-;NVRM: Xid (PCI:0000:{bus:02x}:00): 79, GPU has fallen off the bus."
            )
            .unwrap();
        }
    }

    /// What the next timing is multiplied by.
    pub fn jitter(&mut self) -> f64 {
        let Some(seed) = self.load.noise else { return 1.0 };
        self.timings += 1;
        let own_seed = seed << 32 | (self.gpu as u64) << 24;
        let draw = |seed| 1.0 + 0.05 * (fastrand::Rng::with_seed(seed).f64() - 0.5);
        let stall = if (self.timings + seed + self.gpu as u64).is_multiple_of(5) { 2.5 } else { 1.0 };
        draw(own_seed) * draw(own_seed | self.timings) * stall
    }
}

fn pinned_word(address: u64) -> Option<*mut u32> {
    let pinned = PINNED.lock().unwrap();
    pinned
        .range(..=address)
        .next_back()
        .filter(|(start, size)| address < *start + **size as u64)
        .map(|_| address as *mut u32)
}

impl Device for Chip {
    fn load(&mut self, address: u64) -> Option<u32> {
        // SAFETY: the word lies in a live allocation of ours, which the host leaves alone during a launch.
        let Some(cell) = self.cell(address) else { return pinned_word(address).map(|word| unsafe { word.read() }) };
        match self.load.stuck_bit {
            Some((offset, bit)) if offset / 4 == cell => Some(self.words[cell] | 1 << bit),
            _ => Some(self.words[cell]),
        }
    }

    fn store(&mut self, address: u64, value: u32) -> Option<()> {
        let Some(cell) = self.cell(address) else {
            // SAFETY: as in `load`.
            return pinned_word(address).map(|word| unsafe { word.write(value) });
        };
        if let Some((offset, lost)) = self.load.dropped_write
            && offset / 4 == cell
        {
            self.writes += 1;
            if self.writes == lost + 1 {
                return Some(());
            }
        }
        self.words[cell] = value;
        Some(())
    }

    fn sms(&self) -> u32 {
        self.load.sms
    }

    fn has_other_layout(&self) -> bool {
        self.load.has_other_layout
    }

    fn is_sound(&self, sm: u32) -> bool {
        !self.load.bad_sms.contains(&sm)
    }

    fn spoil(&self, is_tensor: bool, value: f32) -> f32 {
        if self.load.only_tensor_is_bad && !is_tensor {
            return value;
        }
        self.products.set(self.products.get() + 1);
        if self.products.get().is_multiple_of(5003) { value + 0.125 } else { value }
    }
}
