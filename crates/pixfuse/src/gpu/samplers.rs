//! Writes the statements of samplers, which read a square of pixels at a computed position.

use super::design::Run;
use super::values::{At, Writer, element, emit, inside, params};
use crate::graph::Sampler;
use crate::lanes::c_type;
use crate::plan::pass::{Access, Plane};
use crate::{Border, DType};

struct Square<'s> {
    name: String,
    source: &'s Access,
    dtype: DType,
    side: usize,
    /// The row and the column of its corner.
    corner: [&'s str; 2],
    /// For each plane, a variable for each tap.
    taps: Vec<Vec<String>>,
}

impl Square<'_> {
    fn element(&self, plane: usize, y: String, x: String) -> String {
        let at = At { y, x, halo: None, in_run: false };
        element(&self.name, self.source, self.dtype, self.taps.len(), plane, &at)
    }

    /// The row, the column and the plane of each tap, and its variable.
    fn each_tap(&self) -> impl Iterator<Item = ([usize; 3], &String)> {
        let planes = self.taps.iter().enumerate();
        planes.flat_map(move |(plane, taps)| {
            taps.iter().zip(0..).map(move |(name, tap)| ([tap / self.side, tap % self.side, plane], name))
        })
    }
}

impl Writer<'_> {
    /// Computes every plane of a sampler, and returns the name of `plane`.
    pub fn sample(&mut self, plane: Plane, sampler: &Sampler, source: &Access, at: &At) -> String {
        let (index, step) = (plane.step(), &self.pass.steps[plane.step()]);
        let (dtype, side) = (sampler.tap_type(step.dtype), sampler.side);
        let inputs: Vec<String> = step.inputs.iter().map(|&input| self.value(input, at)).collect();
        let taps = (0..step.planes).map(|_| (0..side * side).map(|_| self.declare(c_type(dtype))).collect()).collect();
        let square = Square { name: format!("s{index}"), source, dtype, side, corner: [&inputs[1], &inputs[0]], taps };
        // For smaller squares, the branch costs as much as it saves.
        if side > 2 && dtype.size() < 4 && Run::of_sampled(step, source) == Run::Interleaved {
            self.read_if_inside(&square);
            self.line("} else {");
            self.read_with_border(&square, sampler.border);
            self.line("}");
        } else {
            self.read_with_border(&square, sampler.border);
        }
        let blend = |taps: &Vec<String>| {
            let Some(call) = &sampler.call else { return taps[0].clone() };
            let function = self.function(call.kernel.id, call.kernel.name, call.kernel.c_function);
            let result = self.declare(c_type(step.dtype));
            self.call(
                &function,
                &[taps, &inputs[2..], &params(index, &call.params)].concat(),
                std::slice::from_ref(&result),
            );
            result
        };
        let results: Vec<String> = square.taps.iter().map(blend).collect();
        self.know_planes(plane, at, &results)
    }

    /// Opens a block for squares that need no border. A scattered load costs the same whatever its width, so each row
    /// is cut from the aligned words around it.
    fn read_if_inside(&mut self, square: &Square) {
        let (Square { name, dtype, side, corner: [y, x], .. }, planes) = (square, square.taps.len());
        let pixel = planes * dtype.size();
        let words = (side * pixel + 4 - dtype.size()).div_ceil(4);
        let (before, reach) = (3usize.div_ceil(pixel), (4 * words).div_ceil(pixel));
        emit!(
            self,
            "if ({x} >= {before} && {x} <= {name}_cols - {reach} && {y} >= 0 && {y} <= {name}_rows - {side}) {{"
        );
        for down in 0..*side {
            let start = self.define(
                "u8 GLOBAL*",
                &format!("(GLOBAL const u8*)&{}", square.element(0, format!("({y} + {down})"), x.to_string())),
            );
            let past = self.define("u32", &format!("(u32)(size_t){start} & 3"));
            let loaded: Vec<String> = (0..words)
                .map(|word| self.define("u32", &format!("((GLOBAL const u32*)({start} - {past}))[{word}]")))
                .collect();
            let shifted = (0..words).map(|word| {
                format!("(u32)(((u64){} << 32 | {}) >> 8 * {past})", loaded[(word + 1).min(words - 1)], loaded[word])
            });
            emit!(self, "const u32 row{down}[] = {{{}}};", shifted.collect::<Vec<_>>().join(", "));
        }
        for ([down, right, plane], tap) in square.each_tap() {
            emit!(self, "{tap} = GET_{dtype}(row{down}, {});", right * planes + plane);
        }
    }

    fn read_with_border(&mut self, square: &Square, border: Border) {
        let name = &square.name;
        // Each row and column of the square, and the one that stands in for it.
        let [rows, cols] = [(square.corner[0], "rows"), (square.corner[1], "cols")].map(|(first, extent)| {
            let line = |tap| {
                let position = self.define("int", &format!("{first} + {tap}"));
                let inner = inside(Some(border), &position, "0", &format!("{name}_{extent}"));
                (position, self.define("int", &inner))
            };
            (0..square.side).map(line).collect::<Vec<_>>()
        });
        for ([down, right, plane], tap) in square.each_tap() {
            let ((y, inner_y), (x, inner_x)) = (&rows[down], &cols[right]);
            let value = square.element(plane, inner_y.clone(), inner_x.clone());
            match border {
                Border::Constant(_) => {
                    emit!(self, "{tap} = {y} == {inner_y} && {x} == {inner_x} ? {value} : {name}_fill{plane};")
                }
                _ => emit!(self, "{tap} = {value};"),
            }
        }
    }
}
