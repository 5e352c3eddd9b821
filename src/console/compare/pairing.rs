//! Which point of the new side measures the same thing as each point of the base.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::rc::Rc;

use itertools::Itertools;
use serde_json::Value;

use super::Options;
use crate::model::case::{Case, Validate};
use crate::model::result::{Point, PointStatus, RunResult};

/// These say how long a point is measured, and not what is.
const METHOD_KEYS: [&str; 6] =
    ["precision", "time_limit_ns", "fixed_iterations", "warmup", "validate", "shuffle"];
/// These choose how the same work is done, which is what users change in order to compare.
const PATH_KEYS: [&str; 13] = [
    "backend",
    "provider",
    "variant",
    "endpoint",
    "tagged",
    "inject_size",
    "prefix",
    "cq_data",
    "cq_format",
    "counters",
    "wait",
    "collectives",
    "peer_errors",
];
/// Each backend has its own default for these.
const BACKENDS_OWN_KEYS: [&str; 2] = ["barrier", "buffers"];
/// Stands among the keys that define the work where both sides have variants.
const VARIANT_NAME: &str = "the variant";
/// Bounds the search among leftovers, which compares each with each.
const CANDIDATES: usize = 64;

pub struct Pair {
    pub base: usize,
    pub partner: Partner,
    /// The base point has a partner already, of which this is another variant.
    pub is_further: bool,
}

pub enum Partner {
    Like(usize),
    /// The nearest point measures something else. The text says what.
    Unlike(String),
    None,
}

/// Every key of a case that has a value, as text. All but the method and path keys define the work.
pub fn keys_of(case: &Case) -> Vec<(String, String)> {
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let keys = case.keys().into_iter().filter(|(_, value)| !value.is_null());
    // Its buffers differ, and so do its caches.
    let checked = if case.validate == Validate::All { "all" } else { "not all" };
    let checks = ("messages checked".into(), checked.into());
    keys.map(|(name, value)| (name, text(value))).chain([checks]).collect()
}

struct Identity {
    keys: Vec<(String, String)>,
    /// From the strictest to the loosest: all keys, all but the method, and the work on its backend.
    names: [String; 3],
    but_for_variant: String,
    imported: bool,
}

impl Identity {
    fn new(case: &Case, imported: bool, by_variant: bool) -> Identity {
        let mut keys = keys_of(case);
        keys.extend(
            case.variant.clone().filter(|_| by_variant).map(|name| (VARIANT_NAME.into(), name)),
        );
        let without = |left_out: &[&str]| {
            let kept = keys
                .iter()
                .filter(|(name, _)| name == "backend" || !left_out.contains(&name.as_str()));
            kept.flat_map(|(name, value)| [name, "=", value, "\n"]).collect()
        };
        let names = [
            without(&[]),
            without(&METHOD_KEYS),
            without(&[&METHOD_KEYS[..], &PATH_KEYS].concat()),
        ];
        Identity { but_for_variant: without(&["variant"]), keys, names, imported }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.keys.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// How the other's work differs from this one's.
    fn conflicts(&self, other: &Identity, across_backends: bool) -> Vec<String> {
        let names = self.keys.iter().chain(&other.keys).map(|(name, _)| name.as_str()).unique();
        let conflict = |name: &str| match (name, self.get(name), other.get(name)) {
            (_, mine, theirs) if mine == theirs => None,
            ("backend", Some(mine), Some(theirs)) if !across_backends => Some(format!(
                "backend {mine} against {theirs} (to compare them, give --backends {mine},{theirs})"
            )),
            _ if METHOD_KEYS.contains(&name) || PATH_KEYS.contains(&name) => None,
            _ if across_backends && BACKENDS_OWN_KEYS.contains(&name) => None,
            ("ranks", None, Some(ranks)) | ("ranks", Some(ranks), None) => {
                Some(format!("{ranks} ranks against an unknown number (import it with --ranks)"))
            }
            // Another tool does not tell every key, and another backend does not take every one.
            (_, None, _) if self.imported => None,
            (_, _, None) if other.imported => None,
            (_, None, _) | (_, _, None)
                if across_backends && !["layout", "datatype"].contains(&name) =>
            {
                None
            }
            (_, mine, theirs) => Some(format!(
                "{name} {} against {}",
                mine.unwrap_or("none"),
                theirs.unwrap_or("none")
            )),
        };
        names.filter_map(conflict).collect()
    }
}

struct Entry<'a> {
    place: usize,
    size: u64,
    identity: Rc<Identity>,
    skipped: bool,
    point: &'a Point,
    /// The fabric variables of its first launch.
    env: Option<&'a BTreeMap<String, String>>,
}

fn entries((result, places): (&RunResult, Vec<usize>), by_variant: bool) -> Vec<Entry<'_>> {
    let by_case = places.chunk_by(|a, b| result.points[*a].case == result.points[*b].case);
    let of_case = by_case.flat_map(|places| {
        let identity = Rc::new(Identity::new(
            &result.points[places[0]].case,
            result.is_imported(),
            by_variant,
        ));
        places.iter().map(move |&place| {
            let point = &result.points[place];
            let skipped = point.status == PointStatus::Skipped;
            let env = result.launch_of(std::slice::from_ref(point)).map(|launch| &launch.env);
            Entry { place, size: point.size, identity: identity.clone(), skipped, point, env }
        })
    });
    of_case.collect()
}

/// Each side is a result and the places of its points that take part. Also gives the places of
/// those that only the new side has.
pub fn pair(sides: [(&RunResult, Vec<usize>); 2], options: &Options) -> (Vec<Pair>, Vec<usize>) {
    let has_variants = |result: &RunResult| {
        !result.is_imported() && result.points.iter().any(|point| point.case.variant.is_some())
    };
    let by_variant =
        options.variants.is_none() && sides.iter().all(|(result, _)| has_variants(result));
    let across_backends = options.backends.is_some();
    let [mut base, new] = sides.map(|side| entries(side, by_variant));
    base.retain(|entry| !entry.skipped);
    let mut partners: Vec<Option<usize>> = vec![None; base.len()];
    let mut is_taken = vec![false; new.len()];
    for strictness in 0..3 {
        let mut free: HashMap<(&str, u64), VecDeque<usize>> = HashMap::new();
        for (nth, entry) in new.iter().enumerate().filter(|(nth, _)| !is_taken[*nth]) {
            free.entry((&entry.identity.names[strictness], entry.size)).or_default().push_back(nth);
        }
        for (entry, partner) in
            base.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none())
        {
            let alike = free.get_mut(&(entry.identity.names[strictness].as_str(), entry.size));
            *partner = alike.and_then(VecDeque::pop_front);
            partner.iter().for_each(|nth| is_taken[*nth] = true);
        }
    }

    // A grid of ops and datatypes has more leftovers of one size than the search below looks at.
    let cell = |entry: &Entry| {
        (
            ["benchmark", "op", "datatype"].map(|key| entry.identity.get(key).map(String::from)),
            entry.size,
        )
    };
    let free = (0..new.len()).filter(|nth| !is_taken[*nth] && !new[*nth].skipped);
    let mut free = free.into_group_map_by(|nth| cell(&new[*nth]));
    for (entry, partner) in base.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none())
    {
        let Some(alike) = free.get_mut(&cell(entry)) else { continue };
        let fits =
            |nth: &usize| entry.identity.conflicts(&new[*nth].identity, across_backends).is_empty();
        *partner = alike.iter().take(CANDIDATES).position(fits).map(|at| alike.remove(at));
        partner.iter().for_each(|nth| is_taken[*nth] = true);
    }

    let further = further_variants(&base, &new, &partners, &mut is_taken, across_backends);

    let benchmark = |entry: &Entry| entry.identity.get("benchmark").map(String::from);
    let in_base: HashSet<_> = base.iter().map(benchmark).collect();
    // A benchmark that the base lacks altogether may be what the user took for one that it has.
    let shelf = |entry: &Entry| {
        (benchmark(entry).filter(|_| in_base.contains(&benchmark(entry))), entry.size)
    };
    let leftovers = new.iter().enumerate().filter(|(nth, entry)| !is_taken[*nth] && !entry.skipped);
    let mut leftovers = leftovers.map(|(_, entry)| (shelf(entry), entry)).into_group_map();
    let mut find = |entry: &Entry| {
        let own = shelf(entry);
        let shelf = if leftovers.get(&own).is_some_and(|shelf| !shelf.is_empty()) {
            own
        } else {
            (None, entry.size)
        };
        let shelf = leftovers.get_mut(&shelf)?;
        let conflicts = shelf
            .iter()
            .take(CANDIDATES)
            .map(|other| entry.identity.conflicts(&other.identity, across_backends));
        let (nth, conflicts) =
            conflicts.enumerate().min_by_key(|(_, conflicts)| conflicts.len())?;
        Some(match conflicts.first() {
            None => Partner::Like(shelf.remove(nth).place),
            // Other benchmarks differ in many keys besides.
            Some(first) if first.starts_with("benchmark") => Partner::Unlike(first.clone()),
            Some(_) => Partner::Unlike(conflicts.join(", ")),
        })
    };
    let pairs = base.iter().zip(partners).map(|(entry, partner)| Pair {
        base: entry.place,
        partner: match partner {
            Some(nth) => Partner::Like(new[nth].place),
            None => find(entry).unwrap_or(Partner::None),
        },
        is_further: false,
    });
    let pairs = pairs.chain(further).collect();
    (pairs, leftovers.values().flatten().map(|entry| entry.place).collect())
}

/// Where the new side has more variants or runs of a point than the base, any may be the slow one.
fn further_variants(
    base: &[Entry],
    new: &[Entry],
    partners: &[Option<usize>],
    is_taken: &mut [bool],
    across_backends: bool,
) -> Vec<Pair> {
    let cell = |entry: &Entry| {
        (entry.point.case.benchmark, entry.point.case.op, entry.point.case.datatype, entry.size)
    };
    let paired = base.iter().zip(partners).filter_map(|(entry, nth)| Some((entry, &new[(*nth)?])));
    // Repeated runs must not crowd the other cases out of the search.
    let paired = paired.unique_by(|(base, partner)| {
        let names = [base, partner].map(|entry| &entry.identity.but_for_variant);
        (names, base.size, base.env, base.point.status == PointStatus::Ok)
    });
    let paired = paired.into_group_map_by(|(_, partner)| cell(partner));
    let mut pairs = Vec::new();
    for (entry, is_taken) in new.iter().zip(is_taken).filter(|(it, taken)| !it.skipped && !**taken)
    {
        let Identity { imported, but_for_variant, .. } = &*entry.identity;
        let fits = |(base, partner): &&(&Entry, &Entry)| match imported {
            true => base.identity.conflicts(&entry.identity, across_backends).is_empty(),
            false => {
                entry.point.case.variant.is_some()
                    && partner.identity.but_for_variant == *but_for_variant
            }
        };
        let candidates = paired.get(&cell(entry)).into_iter().flatten().take(CANDIDATES);
        let mut likest = candidates.sorted_by_key(|(base, _)| {
            (base.point.status != PointStatus::Ok, base.env != entry.env)
        });
        if let Some((base, _)) = likest.find(fits) {
            *is_taken = true;
            pairs.push(Pair {
                base: base.place,
                partner: Partner::Like(entry.place),
                is_further: true,
            });
        }
    }
    pairs
}
