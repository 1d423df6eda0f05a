//! Runs generated shuffles and insertions with each generation of the instruction set. Every byte
//! of the inputs is different, so a result shows where each of its own came from.
//!
//! `GEPARD_SHUFFLES` sets the number of random cases. Setting it also adds every mask of four lanes.

use std::fmt::Write;

use gepard_codegen::Options;
use gepard_testkit::{Random, shuffle_mask};

use crate::native::Folder;
use crate::vectors::host_has;

const DEFAULT_CASES: u64 = 400;
/// The bytes of the longest vector, and the distance between the inputs.
const MAX_BYTES: u32 = 64;
/// Stands for poison among the expected bytes. No input has it.
const POISON: u8 = 0xff;

#[derive(Clone, Copy)]
struct Element {
    name: &'static str,
    bytes: u32,
}

const ELEMENTS: [Element; 6] = [
    Element { name: "i8", bytes: 1 },
    Element { name: "i16", bytes: 2 },
    Element { name: "i32", bytes: 4 },
    Element { name: "float", bytes: 4 },
    Element { name: "i64", bytes: 8 },
    Element { name: "double", bytes: 8 },
];

/// A value of a case, and what it must hold.
#[derive(Clone)]
struct Vector {
    name: String,
    element: Element,
    bytes: Vec<u8>,
}

impl Vector {
    fn lanes(&self) -> u32 {
        self.bytes.len() as u32 / self.element.bytes
    }

    fn ty(&self) -> String {
        format!("<{} x {}>", self.lanes(), self.element.name)
    }

    fn lane(&self, lane: u32) -> &[u8] {
        self.bytes.chunks(self.element.bytes as usize).nth(lane as usize).unwrap()
    }
}

/// The body of one function, which reads `%in`.
#[derive(Default)]
struct Case {
    text: String,
}

impl Case {
    fn define(&mut self, instruction: String) -> String {
        let name = format!("%v{}", self.text.len());
        writeln!(self.text, "{name} = {instruction}").unwrap();
        name
    }

    /// Loads a `ty` from the input, where the byte at each offset is one more than that.
    fn load(&mut self, ty: &str, offset: u32) -> String {
        let address = self.define(format!("getelementptr i8, ptr %in, i32 {offset}"));
        self.define(format!("load {ty}, ptr {address}, align 1"))
    }

    fn input(&mut self, element: Element, lanes: u32, index: u32) -> Vector {
        let start = index * MAX_BYTES;
        let bytes = (1..=lanes * element.bytes).map(|byte| (start + byte) as u8).collect();
        let vector = Vector { name: String::new(), element, bytes };
        Vector { name: self.load(&vector.ty(), start), ..vector }
    }

    /// A vector like `model` to go with it: an input, zeros, or other constants.
    fn partner(&mut self, random: &mut Random, model: &Vector, index: u32) -> Vector {
        let like = |name: String, bytes| Vector { name, element: model.element, bytes };
        match random.below(8) {
            0 | 1 => like("zeroinitializer".into(), vec![0; model.bytes.len()]),
            2 if model.element.name.starts_with('i') => {
                let (mut lanes, mut bytes) = (Vec::new(), Vec::new());
                for number in (0..model.lanes()).map(|lane| 127 - u64::from(lane)) {
                    lanes.push(format!("{} {number}", model.element.name));
                    bytes.extend(&number.to_le_bytes()[..model.element.bytes as usize]);
                }
                like(format!("<{}>", lanes.join(", ")), bytes)
            }
            3 => model.clone(),
            _ => self.input(model.element, model.lanes(), index),
        }
    }

    fn shuffle(&mut self, a: &Vector, b: &Vector, mask: &[Option<u32>]) -> Vector {
        let (mut indices, mut bytes) = (Vec::new(), Vec::new());
        for &from in mask {
            indices.push(from.map_or("i32 poison".into(), |from| format!("i32 {from}")));
            match from {
                None => bytes.resize(bytes.len() + a.element.bytes as usize, POISON),
                Some(from) if from < a.lanes() => bytes.extend(a.lane(from)),
                Some(from) => bytes.extend(b.lane(from - a.lanes())),
            }
        }
        let (ty, length, indices) = (a.ty(), mask.len(), indices.join(", "));
        let name = self.define(format!(
            "shufflevector {ty} {}, {ty} {}, <{length} x i32> <{indices}>",
            a.name, b.name
        ));
        Vector { name, element: a.element, bytes }
    }

    fn random_shuffle(&mut self, random: &mut Random, a: &Vector, index: u32) -> Vector {
        let b = self.partner(random, a, index);
        let count = a.lanes();
        let longer = (2 * count).min(MAX_BYTES / a.element.bytes);
        let length = random.pick(&[count, count, count, count, count.div_ceil(2), longer]);
        let poison_percent = random.pick(&[0, 0, 0, 20, 60]);
        let mut mask = Vec::new();
        for from in shuffle_mask(random, count, length) {
            mask.push(if random.chance(poison_percent) { None } else { Some(from) });
        }
        self.shuffle(a, &b, &mask)
    }

    /// Replaces some lanes by zeros, by loaded scalars, or by lanes of another vector.
    fn insertions(&mut self, random: &mut Random, mut vector: Vector) -> Vector {
        let Element { name: element, bytes: width } = vector.element;
        let (ty, lanes) = (vector.ty(), vector.lanes());
        let other = self.input(vector.element, lanes, 2);
        let percent = random.pick(&[15, 50, 100]);
        let mut latest = ("zeroinitializer".to_string(), vec![0; width as usize]);
        for lane in 0..lanes {
            let from = random.below(lanes.into()) as u32;
            if !random.chance(percent) {
                continue;
            }
            let scalar = match random.below(6) {
                0 => None,
                1 => Some(self.define(format!("extractelement {ty} {}, i32 {from}", other.name))),
                _ => Some(self.load(element, 2 * MAX_BYTES + from * width)),
            };
            if let Some(scalar) = scalar {
                latest = (scalar, other.lane(from).into());
            }
            let (whole, scalar) = (&vector.name, &latest.0);
            vector.name =
                self.define(format!("insertelement {ty} {whole}, {element} {scalar}, i32 {lane}"));
            vector.bytes[(lane * width) as usize..][..width as usize].copy_from_slice(&latest.1);
        }
        vector
    }

    /// The same bytes as other elements, if they fit.
    fn bitcast(&mut self, vector: Vector, element: Element) -> Vector {
        if !(vector.bytes.len() as u32).is_multiple_of(element.bytes) {
            return vector;
        }
        let mut cast = Vector { element, ..vector.clone() };
        for lane in cast.bytes.chunks_mut(element.bytes as usize) {
            if lane.contains(&POISON) {
                lane.fill(POISON);
            }
        }
        cast.name =
            self.define(format!("bitcast {} {} to {}", vector.ty(), vector.name, cast.ty()));
        cast
    }
}

fn random_case(seed: u64) -> (Case, Vector) {
    let random = &mut Random::new(seed);
    let mut case = Case::default();
    let element = random.pick(&ELEMENTS);
    let bytes = random.pick(&[8, 16, 16, 16, 24, 32, 32, 32, 64, 64]);
    let mut vector = case.input(element, bytes / element.bytes, 0);
    if random.chance(20) {
        vector = case.partner(random, &vector, 1);
        vector = case.insertions(random, vector);
    } else {
        vector = case.random_shuffle(random, &vector, 1);
    }
    if random.chance(25) {
        vector = case.bitcast(vector, random.pick(&ELEMENTS));
        vector = case.random_shuffle(random, &vector, 2);
    }
    (case, vector)
}

fn cases() -> Vec<(Case, Vector)> {
    let requested = std::env::var("GEPARD_SHUFFLES").ok().map(|count| count.parse().unwrap());
    let mut cases: Vec<_> = (0..requested.unwrap_or(DEFAULT_CASES)).map(random_case).collect();
    if requested.is_some() {
        for element in [ELEMENTS[3], ELEMENTS[4]] {
            for digits in 0..8u32.pow(4) {
                let mut case = Case::default();
                let [a, b] = [0, 1].map(|index| case.input(element, 4, index));
                let result = case.shuffle(&a, &b, &[0, 3, 6, 9].map(|at| Some(digits >> at & 7)));
                cases.push((case, result));
            }
        }
    }
    cases
}

fn check(features: &str) {
    let cases = cases();
    let mut ir = format!("attributes #0 = {{ nounwind \"target-features\"=\"{features}\" }}\n");
    let mut table = Vec::new();
    for (index, (case, result)) in cases.iter().enumerate() {
        writeln!(
            ir,
            "define void @case.{index}(ptr %in, ptr %out) #0 {{
             {} store {} {}, ptr %out, align 1
             ret void
             }}",
            case.text,
            result.ty(),
            result.name
        )
        .unwrap();
        table.push(format!("ptr @case.{index}"));
    }
    writeln!(ir, "@cases = constant [{} x ptr] [{}]", cases.len(), table.join(", ")).unwrap();
    let main = format!(
        r#"#include <stdio.h>
        extern void (*const cases[])(unsigned char *, unsigned char *);
        int main(void) {{
          unsigned char in[3 * {MAX_BYTES}], out[{MAX_BYTES}];
          for (int i = 0; i < sizeof in; i++) in[i] = i + 1;
          for (int i = 0; i < {}; i++) cases[i](in, out), fwrite(out, sizeof out, 1, stdout);
        }}"#,
        cases.len()
    );

    let folder = Folder::new();
    folder.write("main.c", main).run("cc -c main.c");
    for optimize in [true, false] {
        folder.object("cases", &ir, &Options { optimize, check: true, ..Options::default() });
        if !features.split(',').all(host_has) {
            eprintln!("skipped running the code: this processor lacks {features}");
            continue;
        }
        folder.run("cc main.o cases.o && ./a.out > results");
        let results = folder.read("results");
        for ((case, expected), actual) in cases.iter().zip(results.chunks(MAX_BYTES as usize)) {
            let agrees = |(&wanted, &got): (&u8, &u8)| wanted == POISON || wanted == got;
            assert!(
                expected.bytes.iter().zip(actual).all(agrees),
                "optimize: {optimize}\n{}expected {:?}\n     got {actual:?}",
                case.text,
                expected.bytes
            );
        }
    }
}

#[test]
fn with_sse2() {
    check("+sse2");
}

#[test]
fn with_ssse3() {
    check("+ssse3");
}

#[test]
fn with_sse4() {
    check("+sse4.2");
}

#[test]
fn with_avx() {
    check("+avx");
}

#[test]
fn with_avx2() {
    check("+avx2");
}

#[test]
fn with_avx512f() {
    check("+avx512f");
}

#[test]
fn with_avx512bw() {
    check("+avx512vl,+avx512bw,+avx512dq");
}

#[test]
fn with_avx512vbmi() {
    check("+avx512vl,+avx512vbmi");
}
