//! Writes the C statements that compute a plane at a position.

use super::design::{Design, LOCAL_ENTRIES, Run, Tile, goes_tap_by_tap, owner_of_arguments};
use crate::formula::{FoldCall, Params};
use crate::graph::Window;
use crate::lanes::c_type;
use crate::plan::pass::{Access, Kind, Orientation, Pass, Plane};

use crate::{Border, DType};
use std::any::TypeId;

/// A position, as C expressions.
#[derive(Clone, PartialEq)]
pub(super) struct At {
    pub y: String,
    pub x: String,
    /// How far outside the group's tile it can be, or `None` if that is not known.
    pub halo: Option<[usize; 2]>,
    /// Whether it is pixel `k` of the thread's own run, which is loaded in vectors.
    pub in_run: bool,
}

pub(super) struct Writer<'a> {
    pub pass: &'a Pass,
    pub design: &'a Design,
    pub functions: String,
    pub body: String,
    /// Tiles that are ready to be read.
    pub filled: Vec<Tile>,
    /// The loads that the statements so far expect in vectors.
    pub vector_loads: Vec<usize>,
    /// Statements for the whole run, which go before the loop over its pixels.
    pub before_run: String,
    function_names: Vec<(TypeId, String)>,
    /// The variables in scope, and how many there were when each open block began.
    known: Vec<(Plane, At, String)>,
    blocks: Vec<usize>,
    variables: usize,
}

/// Appends a line to the kernel's body.
macro_rules! emit {
    ($writer:expr, $($line:tt)+) => {{
        let line = format!($($line)+);
        $writer.line(&line)
    }};
}
pub(super) use emit;

impl<'a> Writer<'a> {
    pub fn new(pass: &'a Pass, design: &'a Design) -> Writer<'a> {
        Writer {
            pass,
            design,
            functions: String::new(),
            body: String::new(),
            filled: Vec::new(),
            vector_loads: Vec::new(),
            before_run: String::new(),
            function_names: Vec::new(),
            known: Vec::new(),
            blocks: Vec::new(),
            variables: 0,
        }
    }

    /// A line that starts with `}` closes a block, and one that ends with `{` opens one.
    pub fn line(&mut self, line: &str) {
        if line.starts_with('}') {
            self.known.truncate(self.blocks.pop().expect("blocks are balanced"));
        }
        self.body.extend([&"  ".repeat(self.blocks.len() + 1), line, "\n"]);
        if line.ends_with('{') {
            self.blocks.push(self.known.len());
        }
    }

    /// The name of a formula's C function, which is written the first time that it is needed.
    pub fn function(&mut self, id: TypeId, label: &str, write: fn(&str) -> String) -> String {
        if let Some((_, name)) = self.function_names.iter().find(|(known, _)| *known == id) {
            return name.clone();
        }
        let name =
            format!("{}_{}", label.replace(|c: char| !c.is_ascii_alphanumeric(), "_"), self.function_names.len());
        self.functions.extend([write(&name).as_str(), "\n"]);
        self.function_names.push((id, name.clone()));
        name
    }

    pub fn fresh(&mut self) -> String {
        self.variables += 1;
        format!("v{}", self.variables)
    }

    pub fn define(&mut self, c_type: &str, expression: &str) -> String {
        let name = self.fresh();
        emit!(self, "const {c_type} {name} = {expression};");
        name
    }

    pub fn declare(&mut self, c_type: &str) -> String {
        let name = self.fresh();
        emit!(self, "{c_type} {name};");
        name
    }

    /// An element of a tile, given the position of the tile's corner in `top` and `left`.
    pub fn in_tile(&self, tile: Tile, y: &str, x: &str) -> String {
        let (Plane { step, index }, [down, across]) =
            (tile.plane, [tile.halo[0], self.design.pixels + self.design.margin(tile.halo)]);
        format!("tile{step}_{index}[({y} - top + {down}) * {} + ({x} - left + {across})]", self.design.pitch(tile.halo))
    }

    /// The element of a load or a store among the words of the thread's run.
    pub fn in_words(&self, name: &str, run: Run, planes: usize, position: usize) -> String {
        let pixels = self.design.pixels;
        match run {
            Run::Reversed => format!("{name}_words, ({} - k) * {planes} + {position}", pixels - 1),
            Run::Planar => format!("{name}_words, {} + k", position * pixels),
            _ => format!("{name}_words, k * {planes} + {position}"),
        }
    }

    /// A C expression for `plane` at a position inside its frame.
    pub fn value(&mut self, plane: Plane, at: &At) -> String {
        if let Some((.., name)) = self.known.iter().rfind(|(known, position, _)| *known == plane && position == at) {
            return name.clone();
        }
        let (index, step) = (plane.step(), &self.pass.steps[plane.step()]);
        let holds = |tile: &&Tile| {
            let covers = at.halo.is_some_and(|halo| halo[0] <= tile.halo[0] && halo[1] <= tile.halo[1]);
            covers && (tile.plane == plane || self.pass.steps[tile.plane.step()].inputs[..] == [plane])
        };
        let expression = match (self.filled.iter().find(holds), &step.kind) {
            (_, Kind::Constant(_)) => return format!("s{index}_value"),
            (_, Kind::Pattern(_)) => unreachable!("pixels are never packed on a GPU"),
            (Some(&tile), _) => self.in_tile(tile, &at.y, &at.x),
            (_, Kind::Load(access)) => {
                let (name, run) = (format!("s{index}"), Run::of(access, step.planes, step.dtype.size()));
                if at.in_run && self.design.vector_bytes(run, step.planes, step.dtype.size()).is_some() {
                    self.vector_loads.push(index);
                    format!("GET_{}({})", step.dtype, self.in_words(&name, run, step.planes, plane.index as usize))
                } else {
                    element(&name, access, step.dtype, step.planes, plane.index as usize, at)
                }
            }
            (_, Kind::Position(_)) => {
                format!("(int)s{index} + {} * (int)s{index}_row + {} * (int)s{index}_column", at.y, at.x)
            }
            (_, Kind::Lookup { entries, .. }) => {
                let input = self.pass.steps[self.inner_table(index).unwrap_or(index)].inputs[0];
                let bits = 8 * self.pass.dtype(input).size();
                let value = format!("(u32)(u{bits}){}", self.value(input, at));
                match *entries <= LOCAL_ENTRIES {
                    true if bits == 8 => format!("table{index}[{value}]"),
                    true => format!("table{index}[min({value}, {}u)]", LOCAL_ENTRIES - 1),
                    false => self.table_entry(index, &value),
                }
            }
            (_, Kind::Apron(_)) => return self.value(step.inputs[0], at),
            (_, Kind::Sample { sampler, source, .. }) => return self.sample(plane, sampler, source, at),
            (_, Kind::Resample { call, footprints, output, .. }) => {
                self.resample(index, call.as_ref(), footprints, *output, at)
            }
            (_, Kind::Pointwise(call)) => {
                let name = self.function(call.kernel.id, call.kernel.name, call.kernel.c_function);
                let inputs: Vec<String> = step.inputs.iter().map(|&input| self.value(input, at)).collect();
                return self.call_for_planes(plane, at, &name, [inputs, params(index, &call.params)].concat());
            }
            (_, Kind::Filter { call, window, orientation }) => {
                return self.filter(plane, call, window, *orientation, at);
            }
        };
        let name = self.define(c_type(step.dtype), &expression);
        self.known.push((plane, at.clone(), name.clone()));
        name
    }

    /// The look-up of bytes that feeds this one. The group then makes one table of the two.
    pub fn inner_table(&self, step: usize) -> Option<usize> {
        let is_local =
            |step: usize| matches!(self.pass.steps[step].kind, Kind::Lookup { entries: ..=LOCAL_ENTRIES, .. });
        let inner = self.pass.steps[step].inputs[0].step();
        (is_local(step) && is_local(inner) && self.pass.steps[inner].dtype == DType::U8).then_some(inner)
    }

    /// Entry `position` of a look-up step's table in global memory.
    pub fn table_entry(&self, step: usize, position: &str) -> String {
        let offset = format!("s{step}_offset + min((u32){position}, (u32)s{step}_last) * s{step}_stride");
        format!("*(GLOBAL const {}*)(s{step}_table + {offset})", self.pass.steps[step].dtype)
    }

    pub fn call(&mut self, function: &str, inputs: &[String], outputs: &[String]) {
        let arguments: Vec<String> =
            inputs.iter().cloned().chain(outputs.iter().map(|output| format!("&{output}"))).collect();
        emit!(self, "{function}({});", arguments.join(", "));
    }

    /// Calls a function that gives every plane of a step, and returns the name of `plane`.
    fn call_for_planes(&mut self, plane: Plane, at: &At, function: &str, inputs: Vec<String>) -> String {
        let step = &self.pass.steps[plane.step()];
        let outputs: Vec<String> = (0..step.planes).map(|_| self.declare(c_type(step.dtype))).collect();
        self.call(function, &inputs, &outputs);
        self.know_planes(plane, at, &outputs)
    }

    /// Remembers the names of all the planes of a step, and returns that of `plane`.
    pub fn know_planes(&mut self, plane: Plane, at: &At, outputs: &[String]) -> String {
        let siblings =
            outputs.iter().zip(0..).map(|(name, index)| (Plane { index, ..plane }, at.clone(), name.clone()));
        self.known.extend(siblings);
        outputs[plane.index as usize].clone()
    }

    fn for_each_pixel_if(&mut self, condition: bool, body: impl FnOnce(&mut Self)) {
        if condition { self.for_each_pixel(body) } else { body(self) }
    }

    /// Writes `body` for each pixel `k`, in column `x`, of a run from `first`.
    pub fn for_each_pixel(&mut self, body: impl FnOnce(&mut Self)) {
        emit!(self, "UNROLL for (int k = 0; k < {}; k++) {{", self.design.pixels);
        self.line("const int x = first + k;");
        body(self);
        self.line("}");
    }

    /// Starts a fold, for one pixel or for the `whole_run`. Gives the name of its functions, its state and its parameters.
    pub fn start_fold(&mut self, step: usize, call: &FoldCall, whole_run: bool) -> (String, Vec<String>, Vec<String>) {
        let name = self.function(call.kernel.id, call.kernel.name, call.kernel.c_functions);
        let variable = |dtype: DType| {
            if !whole_run {
                return self.declare(c_type(dtype));
            }
            let array = self.fresh();
            emit!(self, "{} {array}[{}];", c_type(dtype), self.design.pixels);
            array + "[k]"
        };
        let (state, params): (Vec<String>, _) =
            ((call.kernel.state)().into_iter().map(variable).collect(), params(step, &call.params));
        self.for_each_pixel_if(whole_run, |writer| writer.call(&format!("{name}_start"), &params, &state));
        (name, state, params)
    }

    fn filter(&mut self, plane: Plane, call: &FoldCall, window: &Window, orientation: Orientation, at: &At) -> String {
        let (index, inputs) = (owner_of_arguments(self.pass, plane.step()), &self.pass.steps[plane.step()].inputs);
        let centre = self.tap(inputs, &at.y, &at.x);
        let is_tiled = self.filled.iter().any(|tile| tile.plane == inputs[0]);
        let in_step = at.in_run && is_tiled && goes_tap_by_tap(call, window);
        let pixel_loop = in_step.then(|| std::mem::take(&mut self.body));
        let (name, state, params) = self.start_fold(index, call, in_step);
        let visit = |writer: &mut Self, down: String, right: String, tap: String| {
            let values = writer.tap(inputs, &format!("({} + {down})", at.y), &format!("({} + {right})", at.x));
            let weight = match writer.design.capabilities.passes_weights(window) {
                true => format!("s{index}_w{tap}"),
                false => format!("((GLOBAL const {}*)s{index}_weights)[{tap}]", call.kernel.weight),
            };
            let arguments = [&state[..], &centre, &values, &[weight], &params].concat();
            writer.for_each_pixel_if(in_step, |writer| writer.call(&format!("{name}_tap"), &arguments, &state));
        };
        if call.kernel.rounds > 1 {
            emit!(self, "NO_UNROLL for (int round = 0; round < {}; round++) {{", call.kernel.rounds);
        }
        if self.design.capabilities.unrolls(window) {
            for (tap, &offset) in window.taps.iter().enumerate() {
                let [down, right] = orientation.offset(offset);
                visit(self, down.to_string(), right.to_string(), tap.to_string());
            }
        } else {
            let tap = self.fresh();
            emit!(self, "for (int {tap} = 0; {tap} < {}; {tap}++) {{", window.taps.len());
            let [down, right] = [0, 1]
                .map(|axis| self.define("int", &format!("((GLOBAL const int*)s{index}_taps)[2 * {tap} + {axis}]")));
            visit(self, down, right, tap);
            self.line("}");
        }
        if call.kernel.rounds > 1 {
            self.call(&format!("{name}_end_round"), &[&state[..], &params].concat(), &state);
            self.line("}");
        }
        if let Some(pixel_loop) = pixel_loop {
            self.before_run += &std::mem::replace(&mut self.body, pixel_loop);
        }
        self.call_for_planes(plane, at, &format!("{name}_finish"), [state, centre, params].concat())
    }

    /// The values of a filter's aprons at a position that may be outside the image.
    fn tap(&mut self, aprons: &[Plane], y: &str, x: &str) -> Vec<String> {
        let tiles: Vec<Tile> =
            aprons.iter().filter_map(|&apron| self.filled.iter().find(|tile| tile.plane == apron).copied()).collect();
        match tiles.is_empty() {
            true => self.bordered(aprons, y, x, None),
            false => tiles.into_iter().map(|tile| self.in_tile(tile, y, x)).collect(),
        }
    }

    /// Computes planes of one frame and border at a position that may be outside the image.
    /// With a `halo`, the position stays within that of the group's tile.
    pub fn bordered(&mut self, planes: &[Plane], y: &str, x: &str, halo: Option<[usize; 2]>) -> Vec<String> {
        let step = &self.pass.steps[planes[0].step()];
        let border = if let Kind::Apron(apron) = &step.kind { apron.border } else { None };
        let frame = format!("frame{}", step.frame);
        let [inner_y, inner_x] =
            [(0, y, "top", "bottom"), (1, x, "left", "right")].map(|(axis, position, low, high)| {
                let inside = inside(border, position, &format!("{frame}_{low}"), &format!("{frame}_{high}"));
                // Where the tile overhangs the image, positions that nothing needs can mirror to outside the tile.
                let in_tile = halo.map(|halo| {
                    let last = self.design.tile_extent(halo)[axis] - halo[axis] - 1;
                    format!("min(max({inside}, {low} - {}), {low} + {last})", halo[axis])
                });
                self.define("int", &in_tile.unwrap_or(inside))
            });
        let at = At { y: inner_y, x: inner_x, halo, in_run: false };
        let value = |plane: &Plane| match (self.value(*plane, &at), border) {
            (value, Some(Border::Constant(_))) => {
                format!("({} == {y} && {} == {x} ? {value} : s{}_fill)", at.y, at.x, plane.step)
            }
            (value, _) => value,
        };
        planes.iter().map(value).collect()
    }
}

/// The position in `low..high` that stands in for one that may be outside.
pub(super) fn inside(border: Option<Border>, position: &str, low: &str, high: &str) -> String {
    match border {
        Some(Border::Reflect) => format!("mirror({position}, {low}, {high}, 0)"),
        Some(Border::Reflect101) => format!("mirror({position}, {low}, {high}, 1)"),
        Some(Border::Wrap) => format!("wrap({position}, {low}, {high})"),
        _ => format!("min(max({position}, {low}), {high} - 1)"),
    }
}

/// The element of a load or a store at a position, as an lvalue.
pub(super) fn element(name: &str, access: &Access, dtype: DType, planes: usize, position: usize, at: &At) -> String {
    let (size, pixel) = (dtype.size(), planes * dtype.size());
    let within = match Run::of(access, planes, size) {
        Run::Interleaved => format!("(i64){} * {pixel} + {}", at.x, position * size),
        Run::Reversed => format!("(i64){} * -{pixel} + {}", at.x, position * size),
        Run::Planar => format!("(i64){} * {size} + {position} * {name}_plane", at.x),
        Run::Scattered => format!("{} * {name}_column + {position} * {name}_plane", at.x),
    };
    let constant = if name.starts_with("out") { "" } else { "const " };
    format!("*(GLOBAL {constant}{dtype}*)({name} + {} * {name}_row + {within})", at.y)
}

pub(super) fn params(step: usize, params: &Params) -> Vec<String> {
    (0..params.words.len()).map(|position| format!("s{step}_p{position}")).collect()
}
