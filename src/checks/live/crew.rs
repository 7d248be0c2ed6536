//! A job's processes, sorted into those that work together, and what each did in the window.

use crate::collections::grouped;
use crate::facts::{Doing, Frame, Live, LiveNode, LiveProcess, Stack, ThreadState};
use crate::text::{english, file_name};

/// Fewer samples of a stack than this say nothing of where a process stays.
const FEWEST_SAMPLES: u32 = 4;
/// Polling, and the heartbeats of torch and NCCL, take less than this share of a processor, and move fewer bytes.
const IDLE_SHARE: f64 = 0.05;
const IDLE_BYTES_PER_SECOND: u64 = 256;

/// A rank, or a program that works alone.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub node: &'a LiveNode,
    pub process: &'a LiveProcess,
}

/// Members that wait for each other.
pub struct Crew<'a> {
    pub live: &'a Live,
    pub members: Vec<Member<'a>>,
}

fn parent<'a>(node: &'a LiveNode, process: &LiveProcess) -> Option<&'a LiveProcess> {
    node.processes.iter().find(|other| other.pid == process.parent)
}

fn ancestors<'a>(node: &'a LiveNode, process: &LiveProcess) -> impl Iterator<Item = &'a LiveProcess> {
    std::iter::successors(parent(node, process), |it| parent(node, it)).take(64)
}

fn is_program(process: &LiveProcess) -> bool {
    (process.is_python || process.has_framework) && !process.is_launcher && !process.is_loader_worker
}

fn is_member(node: &LiveNode, process: &LiveProcess) -> bool {
    let rank_of = |it: &LiveProcess| it.place.map(|place| (place.rank, place.is_task));
    // What a program starts inherits its variables, and is a part of it.
    let is_part_of = |above: &LiveProcess| is_program(above) && rank_of(above) == rank_of(process);
    let is_orphan =
        process.is_fork && parent(node, process).is_none_or(|above| !above.is_python) && process.place.is_some();
    let starts_ranks = node.processes.iter().any(|other| {
        other.parent == process.pid
            && other.place.is_some_and(|it| !it.is_task)
            && process.place.is_none_or(|it| it.is_task)
    });
    // multiprocessing's resource tracker, for one.
    let is_helper = !process.has_framework && ancestors(node, process).any(|above| above.has_framework);
    is_program(process) && !is_orphan && !starts_ranks && !is_helper && !ancestors(node, process).any(is_part_of)
}

pub fn all(live: &Live) -> Vec<Crew<'_>> {
    let everyone =
        || live.nodes.iter().flat_map(|node| node.processes.iter().map(move |process| Member { node, process }));
    let mut members = Vec::from_iter(everyone().filter(|it| is_member(it.node, it.process)));
    if members.is_empty() {
        // A launcher that is still waiting for its peers, or a program that is no Python.
        members.extend(everyone().filter(|it| it.process.is_launcher && it.process.is_python));
    }
    if members.is_empty() {
        let is_leaf = |it: &Member| it.node.processes.iter().all(|other| other.parent != it.process.pid);
        members.extend(everyone().filter(is_leaf));
    }
    members.retain(|member| !member.process.has_ended);
    members.sort_by_key(Member::rank);
    let key = |member: &Member| match (member.process.place, parent(member.node, member.process)) {
        (Some(place), _) => (place.port.map(u32::from), place.world_size, None),
        (None, Some(above)) if above.is_launcher => (None, None, Some((member.node.name.clone(), above.pid))),
        (None, _) => (None, None, Some((member.node.name.clone(), member.process.pid))),
    };
    let mut crews: Vec<Crew> = Vec::new();
    for (_, members) in grouped(members, key) {
        let crew = Crew { live, members };
        match crews.iter_mut().find(|other| other.is_looking_for(&crew)) {
            Some(other) => other.members.extend(crew.members),
            None => crews.push(crew),
        }
    }
    crews
}

impl Crew<'_> {
    pub fn is_meeting(&self) -> bool {
        self.members.iter().all(|it| it.stays_at().is_some_and(|stack| stack.doing == Doing::Rendezvous))
    }

    /// Each waits at its own port for the very ranks that the other has.
    fn is_looking_for(&self, other: &Self) -> bool {
        let world_size = |crew: &Self| crew.members[0].process.place.and_then(|place| place.world_size);
        let is_new = |member: &Member| self.members.iter().all(|own| own.rank() != member.rank());
        self.is_meeting()
            && other.is_meeting()
            && world_size(self) == world_size(other)
            && other.members.iter().all(is_new)
    }

    pub fn seconds(&self) -> String {
        let shortest = self.members.iter().map(|member| member.node.window_ms).min().unwrap_or(0);
        format!("{} s", (shortest as f64 / 100.0).round() / 10.0)
    }

    /// `rank 1 on n2`, `ranks 0-2`, or `process 12`.
    pub fn names(&self, members: &[Member]) -> String {
        let names = match members.iter().map(Member::rank).collect::<Option<Vec<u32>>>() {
            Some(numbers) => ranks(&numbers),
            None => {
                let pids = members.iter().map(|member| member.process.pid);
                format!("{} {}", english::agree(members, "process", "processes"), english::ranges(pids))
            }
        };
        match members {
            [only] if self.live.is_whole_job => format!("{names} on {}", only.node.name),
            _ => names,
        }
    }
}

impl<'a> Member<'a> {
    pub fn rank(&self) -> Option<u32> {
        self.process.place.map(|place| place.rank)
    }

    pub fn descendants(&self) -> Vec<Member<'a>> {
        let is_below =
            |process: &&LiveProcess| ancestors(self.node, process).any(|above| above.pid == self.process.pid);
        self.node.processes.iter().filter(is_below).map(|process| Member { node: self.node, process }).collect()
    }

    pub fn loader_workers(&self) -> Vec<Member<'a>> {
        self.descendants().into_iter().filter(|it| it.process.is_loader_worker).collect()
    }

    /// In processors.
    pub fn load(&self) -> f64 {
        self.process.running_ms as f64 / self.node.window_ms.max(1) as f64
    }

    /// It ran, or would have if it had been given a processor.
    pub fn is_busy(&self) -> bool {
        self.state_share(ThreadState::Running) >= 0.5 || self.load() >= 0.5
    }

    pub fn moves_data(&self) -> bool {
        self.process.moved_bytes > IDLE_BYTES_PER_SECOND.saturating_mul(self.node.window_ms) / 1000
    }

    /// Waking up is not progress.
    pub fn is_idle(&self) -> bool {
        !self.is_busy() && self.load() < IDLE_SHARE && !self.moves_data() && !self.process.has_ended
    }

    pub fn state_share(&self, state: ThreadState) -> f64 {
        let states = &self.process.states;
        states.iter().filter(|it| **it == state).count() as f64 / states.len().max(1) as f64
    }

    pub fn is_stopped(&self) -> bool {
        self.state_share(ThreadState::Stopped) == 1.0
    }

    fn samples(&self) -> u32 {
        self.process.stacks.iter().fold(0, |sum, stack| sum.saturating_add(stack.samples))
    }

    pub fn has_stacks(&self) -> bool {
        self.samples() >= FEWEST_SAMPLES
    }

    pub fn share(&self, is_it: impl Fn(&Doing) -> bool) -> f64 {
        let stacks = self.process.stacks.iter().filter(|stack| is_it(&stack.doing));
        if self.has_stacks() {
            stacks.map(|it| f64::from(it.samples)).sum::<f64>() / f64::from(self.samples())
        } else {
            0.0
        }
    }

    pub fn usual_stack(&self) -> Option<&'a Stack> {
        self.process.stacks.first()
    }

    /// Its stack, if its own code was at one line throughout. A library's loop may poll beneath that.
    pub fn stays_at(&self) -> Option<&'a Stack> {
        let first = self.usual_stack().filter(|_| self.has_stacks())?;
        let is_same = |other: &Stack| other.doing == first.doing && own_frames(other).eq(own_frames(first));
        if self.process.stacks.iter().all(is_same) { Some(first) } else { None }
    }

    /// `all_reduce, called from train (train.py:40)`.
    pub fn whereabouts(&self) -> String {
        match self.usual_stack() {
            Some(stack) => whereabouts(stack),
            None => {
                let states = [
                    ThreadState::Running,
                    ThreadState::Stopped,
                    ThreadState::Storage,
                    ThreadState::Lock,
                    ThreadState::Timer,
                ];
                match states.into_iter().find(|state| self.state_share(*state) > 0.5) {
                    Some(ThreadState::Running) => "a computation",
                    Some(ThreadState::Stopped) => "a stop",
                    Some(ThreadState::Storage) => "a wait for storage",
                    Some(ThreadState::Lock) => "a wait for a lock or a thread",
                    Some(ThreadState::Timer) => "a sleep",
                    _ => "a wait",
                }
                .to_owned()
            }
        }
    }
}

/// `rank 1`, or `ranks 0-2`.
pub fn ranks(numbers: &[u32]) -> String {
    format!("{} {}", english::agree(numbers, "rank", "ranks"), english::ranges(numbers.iter().copied()))
}

pub fn own_frames(stack: &Stack) -> impl Iterator<Item = &Frame> {
    stack.frames.iter().filter(|frame| frame.is_own)
}

pub fn place(frame: &Frame) -> String {
    format!("{} ({}:{})", frame.function, file_name(&frame.path), frame.line)
}

pub fn whereabouts(stack: &Stack) -> String {
    let own = own_frames(stack).next().or(stack.frames.first()).map(place).unwrap_or_default();
    match &stack.doing {
        Doing::Collective(name) => format!("{name}, called from {own}"),
        Doing::Backward => format!("backward, called from {own}"),
        Doing::Rendezvous => format!("the rendezvous, called from {own}"),
        Doing::BuildLock => format!("a wait for a build, called from {own}"),
        Doing::AwaitingBatch => format!("a wait for a batch, at {own}"),
        Doing::AwaitingWork => "a wait for work".to_owned(),
        Doing::LoadingBatch | Doing::Chore | Doing::Other => own,
    }
}
