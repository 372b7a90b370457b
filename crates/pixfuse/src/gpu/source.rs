//! Writes the kernel of a pass: one text for OpenCL and CUDA.
//!
//! A group of threads fills its local tables and tiles, then each thread computes a short run of pixels in each of its
//! rows. Whole, aligned runs move as vectors; the rest go pixel by pixel.

use super::arguments::{self, GRID_NAMES, Value};
use super::design::{Design, LOCAL_ENTRIES, Run, Tile};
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
    emit!(writer, "NO_UNROLL for (int pass = 0; pass < {}; pass++) {{", design.rows);
    emit!(writer, "const int y = top + pass * {lines} + (THREAD >> lane_shift);");
    writer.row();
    writer.line("}");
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
    fn for_each_entry(&mut self, statement: &str) {
        emit!(
            self,
            "for (int i = THREAD; i < {LOCAL_ENTRIES}; i += {}) {statement};",
            self.design.capabilities.threads
        );
    }

    fn reducer(&mut self, kernel: &ReduceKernel) -> String {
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
                    self.for_each_entry(&format!("table{index}[i] = {}", self.table_entry(index, "i")));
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
                    SinkKind::Histogram { bins: ..=LOCAL_ENTRIES } => {
                        emit!(self, "LOCAL u32 counts{index}_{plane}[{LOCAL_ENTRIES}];");
                        self.for_each_entry(&format!("counts{index}_{plane}[i] = 0"));
                        uses_local = true;
                    }
                    _ => {}
                }
            }
            if let SinkKind::Reduce(kernel) = sink.kind {
                emit!(self, "LOCAL {} totals{index}[{}];", kernel.total, design.capabilities.threads);
            }
        }
        if uses_local {
            self.line("BARRIER;");
        }
    }

    fn fill_tiles(&mut self) {
        let (pass, design) = (self.pass, self.design);
        // Tiles with the same of these are filled by one loop, which shares their loads and their arithmetic.
        let kind = |tile: &Tile| {
            let step = &pass.steps[tile.plane.step()];
            (tile.halo, step.frame, if let Kind::Apron(apron) = &step.kind { apron.border } else { None })
        };
        for level in design.tiles.chunk_by(|a, b| a.depth == b.depth) {
            let mut rest = level.to_vec();
            while let Some(first) = rest.first().copied() {
                let group: Vec<Tile> = rest.extract_if(.., |tile| kind(tile) == kind(&first)).collect();
                if kind(&first).2.is_some() { self.fill_aprons(&group) } else { self.fill_transposed(&group) }
            }
            self.line("BARRIER;");
            self.filled.extend(level);
        }
    }

    /// Writes tiles of one frame, border and halo at a position that may be outside the image.
    fn fill_bordered(&mut self, tiles: &[Tile]) {
        let planes: Vec<Plane> = tiles.iter().map(|tile| tile.plane).collect();
        for (&tile, value) in tiles.iter().zip(self.bordered(&planes, "y", "x", Some(tiles[0].halo))) {
            emit!(self, "{} = {value};", self.in_tile(tile, "y", "x"));
        }
    }

    /// Runs down the tiles, so that neighbouring threads read neighbouring memory.
    fn fill_transposed(&mut self, tiles: &[Tile]) {
        let ([rows, cols], [down, across]) = (self.design.tile_extent(tiles[0].halo), tiles[0].halo);
        emit!(self, "for (u32 i = THREAD; i < {}; i += {}) {{", rows * cols, self.design.capabilities.threads);
        emit!(self, "const int y = top - {down} + (int)(i % {rows}), x = left - {across} + (int)(i / {rows});");
        self.fill_bordered(tiles);
        self.line("}");
    }

    /// Fills tiles run by run. Only a run that crosses an edge of the image has to find its border.
    fn fill_aprons(&mut self, tiles: &[Tile]) {
        let (design, halo, frame) = (self.design, tiles[0].halo, self.pass.steps[tiles[0].plane.step()].frame);
        let (pixels, margin) = (design.pixels, design.margin(halo));
        let (rows, runs) = (design.tile_extent(halo)[0], design.lanes() + 2 * margin / pixels);
        emit!(self, "NO_UNROLL for (u32 i = THREAD; i < {}; i += {}) {{", rows * runs, design.capabilities.threads);
        emit!(
            self,
            "const int y = top - {} + (int)(i / {runs}), first = left - {margin} + (int)(i % {runs}) * {pixels};",
            halo[0]
        );
        let (frame, is_own_frame) = (format!("frame{frame}"), frame == 0);
        let is_inside = format!(
            "y >= {frame}_top && y < {frame}_bottom && first >= {frame}_left && first + {pixels} <= {frame}_right"
        );
        emit!(self, "if ({}{is_inside}) {{", if is_own_frame { "aligned && " } else { "" });
        self.run_of_pixels(|writer| {
            let at = At { y: "y".into(), x: "x".into(), halo: Some(halo), in_run: is_own_frame };
            for &tile in tiles {
                let value = writer.value(tile.plane, &at);
                emit!(writer, "{} = {value};", writer.in_tile(tile, "y", "x"));
            }
        });
        self.line("} else {");
        emit!(self, "NO_UNROLL for (int x = first; x < first + {pixels}; x++) {{");
        self.fill_bordered(tiles);
        self.line("}");
        self.line("}");
        self.line("}");
    }

    /// Writes `body` for each pixel `k`, in column `x`, of a run from `first`, after the vector loads that it needs.
    fn run_of_pixels(&mut self, body: impl FnOnce(&mut Self)) {
        let (pass, pixels, before_loop) = (self.pass, self.design.pixels, self.body.len());
        emit!(self, "UNROLL for (int k = 0; k < {pixels}; k++) {{");
        self.line("const int x = first + k;");
        body(self);
        self.line("}");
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
        self.body += &pixel_loop;
    }

    /// The thread's pixels of row `y`.
    fn row(&mut self) {
        let (pass, pixels) = (self.pass, self.design.pixels);
        self.line("const int row_width = y < height - 1 ? width : y < height ? last_width : 0;");
        emit!(self, "const int first = left + lane * {pixels};");
        emit!(self, "if (aligned && first + {pixels} <= row_width) {{");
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
        self.line("} else {");
        emit!(self, "NO_UNROLL for (int k = 0; k < {pixels}; k++) {{");
        // Without vectors, neighbouring threads should take neighbouring pixels, unless that would reorder a float sum.
        match pass.order_matters() {
            true => self.line("const int x = first + k;"),
            false => self.line("const int x = aligned ? first + k : left + lane + (k << lane_shift);"),
        }
        self.line("if (x < row_width) {");
        self.pixel(false);
        self.line("}");
        self.line("}");
        self.line("}");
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
                    (SinkKind::Histogram { bins }, _) => {
                        let bin = format!("(u32)(u{}){value}", 8 * dtype.size());
                        let count = if bins <= LOCAL_ENTRIES {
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

    /// Combines the threads' results for the reductions and histograms.
    fn end(&mut self) {
        let threads = self.design.capabilities.threads;
        for (index, sink) in self.pass.sinks.iter().enumerate() {
            for plane in 0..sink.planes.len() {
                match sink.kind {
                    SinkKind::Reduce(kernel) => self.end_reduction(index, plane, sink.planes.len(), kernel),
                    SinkKind::Histogram { bins: ..=LOCAL_ENTRIES } => {
                        let count = format!("counts{index}_{plane}[i]");
                        self.line("BARRIER;");
                        emit!(self, "for (int i = THREAD; i < out{index}_bins; i += {threads}) {{");
                        emit!(self, "if ({count}) ATOMIC_ADD({}, {count});", global_bin(index, plane, "i"));
                        self.line("}");
                    }
                    _ => {}
                }
            }
        }
    }

    /// Each group leaves its total among the partials, and a second launch of one group merges those in order.
    fn end_reduction(&mut self, index: usize, plane: usize, planes: usize, kernel: &ReduceKernel) {
        let (name, total, threads) = (self.reducer(kernel), kernel.total, self.design.capabilities.threads);
        let partial = |group: &str| {
            format!(
                "*(GLOBAL {total}*)(out{index}_partials + (((i64)outer * {planes} + {plane}) * groups_per_outer + {group}) * 8)"
            )
        };
        self.line("{");
        emit!(self, "{} total;", c_type(total));
        emit!(self, "{name}_widen(part{index}_{plane}, &total);");
        emit!(
            self,
            "for (int i = THREAD; i < partials_to_merge; i += {threads}) {name}_merge(total, {}, &total);",
            partial("i")
        );
        emit!(self, "totals{index}[THREAD] = total;");
        emit!(self, "for (int distance = {}; distance > 0; distance /= 2) {{", threads / 2);
        self.line("BARRIER;");
        self.line("if (THREAD < distance) {");
        emit!(self, "{name}_merge(totals{index}[THREAD], totals{index}[THREAD + distance], &total);");
        emit!(self, "totals{index}[THREAD] = total;");
        self.line("}");
        self.line("}");
        self.line("if (THREAD == 0) {");
        let across = format!("(width - 1) / ({} << lane_shift) + 1", self.design.pixels);
        self.line("if (partials_to_merge || groups_per_outer == 1) {");
        emit!(self, "*(GLOBAL {total}*)(out{index} + {plane} * out{index}_plane) = total;");
        self.line("} else {");
        emit!(self, "{} = total;", partial(&format!("(first_tile_row + GROUP_Y) * ({across}) + GROUP_X")));
        self.line("}");
        self.line("}");
        self.line("BARRIER;");
        self.line("}");
    }
}

fn global_bin(sink: usize, plane: usize, bin: &str) -> String {
    format!("(GLOBAL u32*)(out{sink} + {bin} * out{sink}_column + {plane} * out{sink}_plane)")
}
