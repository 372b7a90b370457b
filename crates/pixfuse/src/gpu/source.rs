//! Writes the kernel of a pass: one text for OpenCL and CUDA.
//!
//! A group of threads fills its local tables and tiles, then each thread computes a short run of pixels in each of its
//! rows. Whole, aligned runs move as vectors; the rest go pixel by pixel.

use super::arguments::{self, GRID_NAMES, Value};
use super::design::{Design, LOCAL_ENTRIES, Run, local_bins};
use super::totals::global_bin;
use super::values::{At, Writer, element, emit};
use crate::DType;
use crate::formula::ReduceKernel;
use crate::lanes::{c_literal, c_type};
use crate::plan::pass::{Kind, Pass, Plane, Sink, SinkKind};
use crate::shape::CHANNELS;

pub(super) const ENTRY: &str = "pixfuse";

/// The kernel's text, without the prelude.
pub(super) fn write(pass: &Pass, design: &Design) -> String {
    let mut writer = Writer::new(pass, design);
    writer.begin();
    let lines = format!("({} >> lane_shift)", design.capabilities.threads);
    writer.line("for (int repeat = 0; repeat < repeats; repeat++) {");
    emit!(writer, "const int top = ((first_tile_row + GROUP_Y) * repeats + repeat) * {lines} * {};", design.rows);
    writer.line("if (top >= height) break;");
    writer.fill_tiles();
    writer.rows();
    if !design.tiles.is_empty() {
        writer.line("BARRIER;");
    }
    writer.line("}");
    writer.end();
    let (functions, threads) = (&writer.functions, design.capabilities.threads);
    let groups = design.resident_groups(pass);
    format!(
        "{functions}KERNEL({threads}, {groups}) void {ENTRY}(\n    {}) {{\n{}}}\n",
        signature(pass, design),
        writer.body
    )
}

fn signature(pass: &Pass, design: &Design) -> String {
    let restrict = if design.in_place { "" } else { " RESTRICT" };
    let own = arguments::list(pass, design.capabilities, None).into_iter().map(|argument| match argument.value {
        Value::Number(dtype, _) => format!("{} {}", c_type(dtype), argument.name()),
        Value::Input(_) => format!("GLOBAL const u8*{restrict} {}", argument.name()),
        Value::Output(_) | Value::Partials => format!("GLOBAL u8* {}", argument.name()),
    });
    GRID_NAMES.iter().map(|name| format!("int {name}")).chain(own).collect::<Vec<_>>().join(",\n    ")
}

impl Writer<'_> {
    fn for_each_entry(&mut self, entries: usize, statement: &str) {
        emit!(self, "for (int i = THREAD; i < {entries}; i += {}) {statement};", self.design.capabilities.threads);
    }

    pub fn reducer(&mut self, kernel: &ReduceKernel) -> String {
        self.function(kernel.id, kernel.name, kernel.c_functions)
    }

    /// Positions, pointers, and whatever the group keeps in local memory.
    fn begin(&mut self) {
        let (pass, design) = (self.pass, self.design);
        let lane_shift = if design.fixed_lanes { design.lanes().ilog2().to_string() } else { "lane_bits".into() };
        emit!(self, "const int lane_shift = {lane_shift}, lane = THREAD & ((1 << lane_shift) - 1);");
        emit!(self, "const int left = (GROUP_X * {}) << lane_shift, outer = first_outer + GROUP_Z;", design.pixels);
        let origin = |name: &str| match pass.extent[CHANNELS] > 1 {
            true => format!("{name}_offset + outer / channels * {name}_batch + outer % channels * {name}_channel"),
            false => format!("{name}_offset + outer * {name}_batch"),
        };
        let mut uses_local = false;
        for (index, step) in pass.steps.iter().enumerate() {
            let name = format!("s{index}");
            match step.kind {
                Kind::Load(_) | Kind::Sample { .. } => {
                    emit!(self, "GLOBAL const u8* {name} = {name}_memory + {};", origin(&name))
                }
                Kind::Position(_) => emit!(self, "const i64 {name} = {};", origin(&name)),
                Kind::Lookup { entries: ..=LOCAL_ENTRIES, .. } => {
                    emit!(self, "LOCAL {} table{index}[{LOCAL_ENTRIES}];", step.dtype);
                    let position = self.inner_table(index).map_or("i".into(), |inner| self.table_entry(inner, "i"));
                    self.for_each_entry(
                        LOCAL_ENTRIES,
                        &format!("table{index}[i] = {}", self.table_entry(index, &position)),
                    );
                    uses_local = true;
                }
                _ => {}
            }
        }
        for tile in &design.tiles {
            let Plane { step, index } = tile.plane;
            emit!(self, "LOCAL {} tile{step}_{index}[{}];", pass.dtype(tile.plane), design.tile_elements(tile.halo));
        }
        for (index, sink) in pass.sinks.iter().enumerate() {
            emit!(self, "GLOBAL u8* out{index} = out{index}_memory + {};", origin(&format!("out{index}")));
            for plane in 0..sink.planes.len() {
                match sink.kind {
                    SinkKind::Reduce(kernel) => {
                        emit!(
                            self,
                            "{} part{index}_{plane} = {};",
                            c_type(kernel.part),
                            c_literal(kernel.part, (kernel.start)())
                        );
                    }
                    _ if let Some(bins) = local_bins(sink) => {
                        emit!(self, "LOCAL u32 counts{index}_{plane}[{bins}];");
                        self.for_each_entry(bins, &format!("counts{index}_{plane}[i] = 0"));
                        uses_local = true;
                    }
                    _ => {}
                }
            }
            if let SinkKind::Reduce(kernel) = sink.kind {
                emit!(
                    self,
                    "LOCAL {} totals{index}[{}];",
                    kernel.total,
                    sink.planes.len() * design.capabilities.threads
                );
            }
        }
        if uses_local {
            self.line("BARRIER;");
        }
    }

    /// As [`for_each_pixel`](Self::for_each_pixel), after the vector loads and whatever else the whole run needs.
    pub fn run_of_pixels(&mut self, body: impl FnOnce(&mut Self)) {
        let (pass, pixels, before_loop) = (self.pass, self.design.pixels, self.body.len());
        self.for_each_pixel(body);
        let pixel_loop = self.body.split_off(before_loop);
        let mut loads = std::mem::take(&mut self.vector_loads);
        loads.sort_unstable();
        loads.dedup();
        for index in loads {
            let step = &pass.steps[index];
            let Kind::Load(access) = &step.kind else { unreachable!("only loads are read in vectors") };
            let (name, run) = (format!("s{index}"), Run::of(access, step.planes, step.dtype.size()));
            emit!(self, "u32 {name}_words[{}];", pixels * step.planes * step.dtype.size() / 4);
            self.move_words(&name, run, step.planes, step.dtype, false);
        }
        self.body.extend([std::mem::take(&mut self.before_run), pixel_loop]);
    }

    /// The thread's pixels of the tile, a block of rows at a time.
    fn rows(&mut self) {
        let (pass, &Design { pixels, rows, block_rows, .. }) = (self.pass, self.design);
        let row_width = |y: &str| format!("({y} < height - 1 ? width : {y} < height ? last_width : 0)");
        emit!(self, "const int first = left + lane * {pixels};");
        self.declare_held_rows();
        emit!(self, "NO_UNROLL for (int block = 0; block < {rows}; block += {block_rows}) {{");
        match pass.order_matters() {
            true => emit!(
                self,
                "const int upper = top + block * {} + (THREAD >> lane_shift);",
                self.design.capabilities.threads / self.design.lanes()
            ),
            false => emit!(self, "const int upper = top + (THREAD >> lane_shift) * {rows} + block;"),
        }
        emit!(self, "const int whole_width = {};", row_width(&format!("upper + {}", block_rows - 1)));
        emit!(self, "if (aligned && first + {pixels} <= whole_width) {{");
        emit!(self, "UNROLL for (int row = 0; row < {block_rows}; row++) {{");
        self.line("const int y = upper + row;");
        self.refresh_held_rows();
        self.run_in_vectors();
        self.line("}");
        // Without vectors, neighbouring threads should take neighbouring pixels, unless that would reorder a float sum.
        let apart = |k: &str| format!("left + lane + (({k}) << lane_shift)");
        let (each, column) =
            (format!("for (int k = 0; k < {}; k++) {{", block_rows * pixels), format!("k & {}", pixels - 1));
        let y = format!("upper + (k >> {})", pixels.ilog2());
        if self.design.unrolls_unaligned {
            emit!(self, "}} else if (!aligned && {} < whole_width) {{", apart(&(pixels - 1).to_string()));
            emit!(self, "UNROLL {each}");
            emit!(self, "const int y = {y}, x = {};", apart(&column));
            self.pixel(false);
            self.line("}");
        }
        self.line("} else if (upper < height) {");
        emit!(self, "NO_UNROLL {each}");
        let is_together = if pass.order_matters() { "true" } else { "aligned" };
        emit!(self, "const int y = {y}, x = {is_together} ? first + ({column}) : {};", apart(&column));
        emit!(self, "if (x < {}) {{", row_width("y"));
        self.pixel(false);
        (0..4).for_each(|_| self.line("}"));
    }

    /// The thread's run of row `y`, whole and aligned.
    fn run_in_vectors(&mut self) {
        let (pass, pixels) = (self.pass, self.design.pixels);
        let stores: Vec<_> = pass
            .sinks
            .iter()
            .enumerate()
            .filter_map(|(index, sink)| Some((index, sink, self.vector_run(sink)?)))
            .collect();
        for &(index, sink, _) in &stores {
            emit!(
                self,
                "u32 out{index}_words[{}] = {{0}};",
                pixels * sink.planes.len() * pass.dtype(sink.planes[0]).size() / 4
            );
        }
        self.run_of_pixels(|writer| writer.pixel(true));
        for (index, sink, run) in stores {
            self.move_words(&format!("out{index}"), run, sink.planes.len(), pass.dtype(sink.planes[0]), true);
        }
    }

    fn vector_run(&self, sink: &Sink) -> Option<Run> {
        let (planes, size) = (sink.planes.len(), self.pass.dtype(sink.planes[0]).size());
        let run = Run::of(&sink.target, planes, size);
        self.design.vector_bytes(run, planes, size).filter(|_| matches!(sink.kind, SinkKind::Store)).map(|_| run)
    }

    /// Loads or stores the words of the thread's run.
    fn move_words(&mut self, name: &str, run: Run, planes: usize, dtype: DType, store: bool) {
        let (pixels, size) = (self.design.pixels, dtype.size());
        let vector = self.design.vector_bytes(run, planes, size).expect("checked by the caller");
        let (runs, run_bytes) = if run == Run::Planar { (planes, pixels * size) } else { (1, pixels * planes * size) };
        let (vector_type, parts) = match vector {
            4 => ("u32", &[""][..]),
            8 => ("uint2", &[".x", ".y"][..]),
            _ => ("uint4", &[".x", ".y", ".z", ".w"][..]),
        };
        for (plane, offset) in
            (0..runs).flat_map(|plane| (0..run_bytes).step_by(vector).map(move |offset| (plane, offset)))
        {
            let start = match run {
                Run::Reversed => format!("(i64)(first + {}) * -{}", pixels - 1, planes * size),
                Run::Planar => format!("(i64)first * {size} + {plane} * {name}_plane"),
                _ => format!("(i64)first * {}", planes * size),
            };
            let address = format!("({name} + y * {name}_row + {start} + {offset})");
            let words = parts
                .iter()
                .enumerate()
                .map(|(word, part)| (format!("{name}_words[{}]", (plane * run_bytes + offset) / 4 + word), part));
            if store {
                let packing: String = words.map(|(word, part)| format!("v{part} = {word}; ")).collect();
                emit!(self, "{{ {vector_type} v; {packing}*(GLOBAL {vector_type}*){address} = v; }}");
            } else {
                let unpacking: String = words.map(|(word, part)| format!(" {word} = v{part};")).collect();
                emit!(self, "{{ const {vector_type} v = *(GLOBAL const {vector_type}*){address};{unpacking} }}");
            }
        }
    }

    /// Computes pixel `x` of row `y` and hands it to the sinks.
    fn pixel(&mut self, in_run: bool) {
        let (pass, at) = (self.pass, At { y: "y".into(), x: "x".into(), halo: Some([0; 2]), in_run });
        // Everything is read before anything is written, since an output may be an input.
        let planes = |sink: &Sink| sink.planes.iter().map(|&plane| self.value(plane, &at)).collect::<Vec<_>>();
        let values: Vec<Vec<String>> = pass.sinks.iter().map(planes).collect();
        for (index, (sink, values)) in pass.sinks.iter().zip(values).enumerate() {
            let (name, dtype, planes) = (format!("out{index}"), pass.dtype(sink.planes[0]), sink.planes.len());
            for (plane, value) in values.into_iter().enumerate() {
                match (sink.kind, self.vector_run(sink).filter(|_| in_run)) {
                    (SinkKind::Store, Some(run)) => {
                        emit!(self, "PUT_{dtype}({}, {value});", self.in_words(&name, run, planes, plane))
                    }
                    (SinkKind::Store, None) => {
                        emit!(self, "{} = {value};", element(&name, &sink.target, dtype, planes, plane, &at));
                    }
                    (SinkKind::Reduce(kernel), _) => {
                        emit!(
                            self,
                            "{}_add(part{index}_{plane}, {value}, &part{index}_{plane});",
                            self.reducer(kernel)
                        );
                    }
                    (SinkKind::Histogram { .. }, _) => {
                        let bin = format!("(u32)(u{}){value}", 8 * dtype.size());
                        let count = if local_bins(sink).is_some() {
                            format!("&counts{index}_{plane}[{bin}]")
                        } else {
                            global_bin(index, plane, &bin)
                        };
                        emit!(self, "if ({bin} < (u32){name}_bins) ATOMIC_ADD({count}, 1u);");
                    }
                }
            }
        }
    }
}
