//! Writes the end of a kernel, which combines the threads' results for reductions and histograms.

use super::design::local_bins;
use super::values::{Writer, emit};
use crate::formula::ReduceKernel;
use crate::lanes::c_type;
use crate::plan::pass::SinkKind;

impl Writer<'_> {
    pub fn end(&mut self) {
        let threads = self.design.capabilities.threads;
        for (index, sink) in self.pass.sinks.iter().enumerate() {
            if let SinkKind::Reduce(kernel) = sink.kind {
                self.end_reduction(index, sink.planes.len(), kernel);
            }
            for plane in (0..sink.planes.len()).filter(|_| local_bins(sink).is_some()) {
                let count = format!("counts{index}_{plane}[i]");
                self.line("BARRIER;");
                emit!(self, "for (int i = THREAD; i < out{index}_bins; i += {threads}) {{");
                emit!(self, "if ({count}) ATOMIC_ADD({}, {count});", global_bin(index, plane, "i"));
                self.line("}");
            }
        }
    }

    /// Each group leaves its totals among the partials, and a second launch of one group merges those in order.
    fn end_reduction(&mut self, index: usize, planes: usize, kernel: &ReduceKernel) {
        let (name, total, threads) = (self.reducer(kernel), kernel.total, self.design.capabilities.threads);
        let each_plane = format!("UNROLL for (int plane = 0; plane < {planes}; plane++)");
        let own = format!("totals{index}[plane * {threads} + THREAD]");
        let partial = |group: &str| {
            format!(
                "*(GLOBAL {total}*)(out{index}_partials + (((i64)outer * {planes} + plane) * groups_per_outer + {group}) * 8)"
            )
        };
        self.line("{");
        emit!(self, "{} total[{planes}];", c_type(total));
        (0..planes).for_each(|plane| emit!(self, "{name}_widen(part{index}_{plane}, &total[{plane}]);"));
        emit!(self, "UNROLL_BY_4 for (int i = THREAD; i < partials_to_merge; i += {threads}) {{");
        emit!(self, "{each_plane} {name}_merge(total[plane], {}, &total[plane]);", partial("i"));
        self.line("}");
        emit!(self, "NO_UNROLL for (int distance = {}; distance > 0; distance /= 2) {{", threads / 2);
        emit!(self, "if (THREAD >= distance && THREAD < 2 * distance) {{ {each_plane} {own} = total[plane]; }}");
        self.line("BARRIER;");
        self.line("if (THREAD < distance) {");
        emit!(self, "{each_plane} {name}_merge(total[plane], (&{own})[distance], &total[plane]);");
        self.line("}");
        self.line("}");
        self.line("if (THREAD == 0) {");
        let across = format!("(width - 1) / ({} << lane_shift) + 1", self.design.pixels);
        self.line("if (partials_to_merge || groups_per_outer == 1) {");
        emit!(self, "{each_plane} *(GLOBAL {total}*)(out{index} + plane * out{index}_plane) = total[plane];");
        self.line("} else {");
        emit!(
            self,
            "{each_plane} {} = total[plane];",
            partial(&format!("(first_tile_row + GROUP_Y) * ({across}) + GROUP_X"))
        );
        (0..3).for_each(|_| self.line("}"));
    }
}

pub(super) fn global_bin(sink: usize, plane: usize, bin: &str) -> String {
    format!("(GLOBAL u32*)(out{sink} + {bin} * out{sink}_column + {plane} * out{sink}_plane)")
}
