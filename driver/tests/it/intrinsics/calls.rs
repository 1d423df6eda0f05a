//! Chooses the calls that both tests make.
//!
//! The headers do not say which immediates are valid. So each macro is tried with a list of them,
//! and the calls that clang accepts are kept.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::LazyLock;

use super::EXTENSIONS;
use super::headers::{self, Intrinsic};
use crate::folder::Folder;

/// Scales, rounding modes, lane numbers, counts around each lane width, and shuffle patterns.
const IMMEDIATES: [u8; 18] =
    [0, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 0x1b, 0x20, 0x31, 0x4e, 0x93, 0xd8, 0xff];
/// A plain run takes the first of these that is valid.
const FEW_IMMEDIATES: [u8; 4] = [0x1b, 9, 4, 1];
const ROUNDING_MODES: [u8; 3] = [4, 8, 9];

static INTRINSICS: LazyLock<Vec<Intrinsic>> = LazyLock::new(headers::read);

/// What `GEPARD_INTRINSICS` asks for. `None` stands for a plain run.
pub fn requested() -> Option<String> {
    std::env::var("GEPARD_INTRINSICS").ok()
}

#[derive(Clone)]
pub struct Call {
    pub intrinsic: &'static Intrinsic,
    /// For each parameter, its value if it is a constant.
    pub immediates: Vec<Option<u8>>,
}

impl Call {
    /// The call in C. `variable` spells the argument at an index, given its type.
    pub fn expression(&self, variable: impl Fn(usize, &str) -> String) -> String {
        let mut args = Vec::new();
        for (index, param) in self.intrinsic.params.iter().enumerate() {
            args.push(match self.immediates[index] {
                Some(immediate) => immediate.to_string(),
                None => variable(index, &param.ty),
            });
        }
        format!("{}({})", self.intrinsic.name, args.join(", "))
    }

    /// `first`, and then what `variable` makes of each argument that is no constant.
    pub fn list(&self, variable: impl Fn(usize, &str) -> String, first: &str) -> String {
        let mut list = first.to_owned();
        for (index, param) in self.intrinsic.params.iter().enumerate() {
            if self.immediates[index].is_none() {
                write!(list, ", {}", variable(index, &param.ty)).unwrap();
            }
        }
        list
    }

    /// The target features that the call needs.
    pub fn features(&self) -> &'static str {
        const SSE_COMPARISONS: [&str; 4] = ["_mm_cmp_ps", "_mm_cmp_pd", "_mm_cmp_ss", "_mm_cmp_sd"];
        const LAST_SSE_PREDICATE: u8 = 7;
        if SSE_COMPARISONS.contains(&self.intrinsic.name.as_str())
            && self.immediates[2] > Some(LAST_SSE_PREDICATE)
        {
            return "avx";
        }
        self.intrinsic.extension.features
    }
}

pub fn choose() -> Vec<Call> {
    let requested = requested();
    let mut chosen = Vec::new();
    for intrinsic in INTRINSICS.iter() {
        let is_chosen = match requested.as_deref() {
            None | Some("all") => true,
            Some(list) => list.split(',').any(|part| {
                if EXTENSIONS.iter().any(|extension| extension.header == part) {
                    intrinsic.extension.header == part
                } else {
                    intrinsic.name.contains(part)
                }
            }),
        };
        if is_chosen {
            chosen.push(intrinsic);
        }
    }

    let immediates = if requested.is_some() { &IMMEDIATES[..] } else { &FEW_IMMEDIATES };
    let (mut calls, mut doubtful) = (Vec::new(), Vec::new());
    for &intrinsic in &chosen {
        if intrinsic.params.iter().any(|param| param.may_be_immediate) {
            doubtful.extend(candidates(intrinsic, immediates));
        } else {
            calls.push(Call { intrinsic, immediates: vec![None; intrinsic.params.len()] });
        }
    }
    calls.extend(accepted_by_clang(doubtful));
    if requested.is_none() {
        calls.dedup_by_key(|call| &call.intrinsic.name);
    }

    let called: HashSet<_> = calls.iter().map(|call| &call.intrinsic.name).collect();
    let missed: Vec<_> =
        chosen.iter().map(|chosen| &chosen.name).filter(|name| !called.contains(name)).collect();
    assert!(missed.is_empty(), "clang accepts no call of {missed:?}");
    calls
}

/// Calls with a constant for the last integer parameter, and with constants for all of them.
fn candidates(intrinsic: &'static Intrinsic, immediates: &[u8]) -> Vec<Call> {
    let params = &intrinsic.params;
    let integers: Vec<_> = (0..params.len()).filter(|&at| params[at].may_be_immediate).collect();
    let (&last, others) = integers.split_last().unwrap();
    let mut calls = Vec::new();
    let takes_rounding = intrinsic.name.contains("_round") && intrinsic.extension.has_evex();
    for &immediate in immediates {
        // For a few intrinsics clang accepts other modes too, and then fails to compile them.
        if takes_rounding && !ROUNDING_MODES.contains(&immediate) {
            continue;
        }
        let mut call = Call { intrinsic, immediates: vec![None; params.len()] };
        call.immediates[last] = Some(immediate);
        calls.push(call.clone());
        if !others.is_empty() {
            // The others are fields of two bits or more.
            for &other in others {
                call.immediates[other] = Some(immediate.wrapping_add(other as u8) % 4);
            }
            calls.push(call);
        }
    }
    calls
}

fn accepted_by_clang(calls: Vec<Call>) -> Vec<Call> {
    let mut source = String::from("#include <x86intrin.h>\n#line 0\n");
    for (index, call) in calls.iter().enumerate() {
        let expression = call.expression(|_, ty| format!("*({ty} *)in"));
        writeln!(source, "void f{index}(char *in) {{ {expression}; }}").unwrap();
    }
    let folder = Folder::new();
    folder.add("calls.c", source);
    let errors = folder.shell(
        "clang-22 -fsyntax-only -ferror-limit=0 -fno-caret-diagnostics calls.c 2>&1 || true",
    );
    let mut rejected = HashSet::new();
    for error in errors.lines().filter(|line| line.contains(" error: ")) {
        rejected.insert(error.split(':').nth(1).unwrap().parse::<usize>().unwrap());
    }
    let numbered = calls.into_iter().enumerate();
    numbered.filter(|(line, _)| !rejected.contains(line)).map(|(_, call)| call).collect()
}
