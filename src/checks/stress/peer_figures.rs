//! The speed of each copy between two GPUs, beside that of pairs that are joined in the same way.

use super::figures::{Figure, NEAR_TWINS, SlowAgainst, Usual, fits_in_cache, why_copies_are_slow, why_speed_varies};
use super::{Stressed, limits, stressed};
use crate::checks::Case;
use crate::cuda::PcieLink;
use crate::facts::{Fabric, PeerSpeed};

/// Each way, for one link of the V100, A100 or H100. Later ones are faster, and a GeForce's has over half of it.
const NVLINK_BYTES_PER_SECOND: f64 = 25e9;

pub struct PeerFigure<'a> {
    pub from: Stressed<'a>,
    pub to: Stressed<'a>,
    pub figure: Figure,
    route: Option<Route>,
}

/// Two pairs of one model with the same route should be as fast as each other.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    NvSwitch,
    NvLink {
        rank: u32,
    },
    /// Beneath this many bridges that both share.
    PcieSwitch {
        depth: usize,
    },
}

/// `None` where sound pairs differ for reasons that cannot be seen, as they do through a processor.
fn route(case: &Case, speed: &PeerSpeed, ends: [Stressed; 2]) -> Option<Route> {
    if speed.has_atomics.get()? {
        let has_switch = case.facts.host.as_ref().is_some_and(|host| host.services.fabric_manager.is_some())
            || ends.iter().all(|gpu| gpu.device.condition().is_some_and(|it| it.fabric.get() == Some(Fabric::Joined)));
        // Boards of P100s and V100s give some pairs two links and some one.
        let is_even = ends[0].device.capability()?.major >= 8;
        return if has_switch {
            Some(Route::NvSwitch)
        } else if is_even {
            Some(Route::NvLink { rank: speed.rank.get()? })
        } else {
            None
        };
    }
    let [one, other] = ends.map(|gpu| gpu.run.traits.as_ref().map_or(&[][..], |traits| &traits.placement.bridges));
    let depth = one.iter().zip(other).take_while(|(one, other)| one == other).count();
    if depth > 0 && ends.into_iter().all(limits::is_on_bare_metal) { Some(Route::PcieSwitch { depth }) } else { None }
}

/// Through a switch, a copy has all the links that are up. Over a bridge it has those that lead to the other GPU.
fn floor(route: Route, [from, to]: [Stressed; 2]) -> Option<f64> {
    let links = match route {
        Route::NvSwitch => from.device.condition()?.nvlinks_up()?.min(to.device.condition()?.nvlinks_up()?),
        Route::NvLink { .. } => {
            let peers = from.device.condition()?.nvlink_peers.known()?;
            peers.iter().filter(|&&peer| Some(peer) == to.device.pci()).count()
        }
        Route::PcieSwitch { .. } => return None,
    };
    (links > 0).then_some(limits::CAUTIOUS * NVLINK_BYTES_PER_SECOND * links as f64)
}

pub fn all<'a>(case: &'a Case) -> Vec<PeerFigure<'a>> {
    let gpus = stressed(case);
    let unjudged = |speed: &PeerSpeed| {
        let with_ordinal = |ordinal| gpus.iter().copied().find(|gpu| gpu.run.ordinal == ordinal);
        let ends @ [from, to] = [with_ordinal(speed.from)?, with_ordinal(speed.to)?];
        let route = route(case, speed, ends);
        let host_links = ends.map(|gpu| limits::best_link(gpu).and_then(PcieLink::rate));
        let limit = match host_links {
            [Some(one), Some(other)] if speed.has_atomics.get() == Some(false) => Some(one.min(other)),
            _ => None,
        };
        let of_ends = ends.iter().find_map(|&gpu| why_speed_varies(case, gpu).or(fits_in_cache(gpu, speed.bytes)));
        let mut why_not = of_ends.or(why_copies_are_slow(case));
        if why_not.is_none() && route.is_none() {
            why_not = Some("sound pairs that are joined in this way differ");
        }
        let floor = route.and_then(|route| floor(route, ends));
        let figure = Figure { floor, ..Figure::new(speed.rate, limit, why_not) };
        Some(PeerFigure { from, to, figure, route: if why_not.is_some() { None } else { route } })
    };
    let mut pairs: Vec<PeerFigure> =
        case.facts.stress.iter().flat_map(|it| &it.peer_speeds).filter_map(unjudged).collect();
    let kind = |pair: &PeerFigure<'a>| Some((pair.route?, pair.from.device.name()?, pair.to.device.name()?));
    let rates: Vec<_> = pairs.iter().map(|pair| (kind(pair), pair.figure.rate)).collect();
    for pair in pairs.iter_mut().filter(|pair| kind(pair).is_some()) {
        let own = kind(pair);
        pair.figure.twins = Usual::of(rates.iter().filter(|(other, _)| *other == own).map(|(_, rate)| *rate).collect())
            .map(|usual| usual.for_rate(pair.figure.rate));
        if pair.figure.share_of_twins().is_some_and(|share| share < NEAR_TWINS) {
            pair.figure.slow_against = Some(SlowAgainst::Twins);
        } else if pair.figure.floor.is_some_and(|floor| pair.figure.rate < floor) {
            pair.figure.slow_against = Some(SlowAgainst::Floor);
        }
    }
    pairs
}
