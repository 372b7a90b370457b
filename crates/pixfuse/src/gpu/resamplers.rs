//! Writes the statements of resamplers, which read the positions that a table lists.

use super::design::{MAX_UNROLLED_RESAMPLE_TAPS, owner_of_arguments};
use super::values::{At, Writer, emit};
use crate::formula::FoldCall;
use crate::graph::Footprints;
use crate::lanes::c_type;
use crate::plan::pass::Kind;
use crate::shape::{Axis, CHANNELS, ROWS};

impl Writer<'_> {
    /// The place in a resampler's footprints of a row or a column of the pass.
    fn footprint(&mut self, owner: usize, along: &str) -> String {
        let item = if self.pass.extent[CHANNELS] > 1 { "outer / channels" } else { "outer" };
        self.define("int", &format!("s{owner}_start + s{owner}_step * {along} + s{owner}_item_step * ({item})"))
    }

    pub fn resample(
        &mut self,
        index: usize,
        call: Option<&FoldCall>,
        footprints: &Footprints,
        output: Axis,
        at: &At,
    ) -> String {
        let (step, along_rows) = (&self.pass.steps[index], output.from as usize == ROWS);
        let (own, index) = (index, owner_of_arguments(self.pass, index));
        let first = self.footprint(index, if along_rows { &at.y } else { &at.x });
        let read = |writer: &mut Self, entry: &str| {
            let position = writer.define("int", &format!("((GLOBAL const int*)s{index}_positions)[{entry}]"));
            let source = if footprints.fill.is_some() { format!("max({position}, 0)") } else { position.clone() };
            let (y, x) = if along_rows { (source, at.x.clone()) } else { (at.y.clone(), source) };
            let value = writer.value(step.inputs[0], &At { y, x, halo: None, in_run: false });
            match footprints.fill {
                Some(_) => format!("({position} < 0 ? s{}_fill : {value})", step.inputs[0].step),
                None => value,
            }
        };
        let Some(call) = call else { return read(self, &first) };
        let ((name, state, params), tap) = (self.start_fold(index, call, false), self.fresh());
        match footprints.taps {
            taps @ ..=MAX_UNROLLED_RESAMPLE_TAPS => {
                emit!(self, "UNROLL for (int {tap} = 0; {tap} < {taps}; {tap}++) {{")
            }
            _ => emit!(self, "for (int {tap} = 0; {tap} < s{index}_taps; {tap}++) {{"),
        }
        let entry = format!("{tap} * s{index}_extent + {first}");
        let is_held = at.in_run && self.design.held == Some(index);
        let value = if is_held { format!("held{own}[{tap}][k]") } else { read(self, &entry) };
        let weight = format!("((GLOBAL const {}*)s{index}_weights)[{entry}]", call.kernel.weight);
        self.call(&format!("{name}_tap"), &[&state[..], &["0".into(), value, weight], &params].concat(), &state);
        self.line("}");
        let result = self.declare(c_type(step.dtype));
        self.call(
            &format!("{name}_finish"),
            &[state, vec!["0".into()], params].concat(),
            std::slice::from_ref(&result),
        );
        result
    }

    /// The [held](super::design::Design::held) resampler, its number of taps, and its step for each channel.
    fn held(&self) -> Option<(usize, usize, Vec<usize>)> {
        let (pass, owner) = (self.pass, self.design.held?);
        let Kind::Resample { footprints, .. } = &pass.steps[owner].kind else {
            unreachable!("only resamplers are held")
        };
        let steps = (owner..pass.steps.len()).filter(|&step| owner_of_arguments(pass, step) == owner);
        Some((owner, footprints.taps, steps.collect()))
    }

    pub fn declare_held_rows(&mut self) {
        let Some((_, taps, steps)) = self.held() else { return };
        emit!(self, "int held_rows[{taps}] = {{{}}};", vec!["-1"; taps].join(", "));
        for step in steps {
            let dtype = self.pass.dtype(self.pass.steps[step].inputs[0]);
            emit!(self, "{} held{step}[{taps}][{}] = {{{{0}}}};", c_type(dtype), self.design.pixels);
        }
    }

    /// Shifts in the taps of row `y` that the row before did not have.
    pub fn refresh_held_rows(&mut self) {
        let Some((owner, taps, steps)) = self.held() else { return };
        let (first, last) = (self.footprint(owner, "y"), taps - 1);
        let position =
            |tap: &str| format!("((GLOBAL const int*)s{owner}_positions)[{tap} * s{owner}_extent + {first}]");
        let wanted: Vec<String> = (0..taps).map(|tap| self.define("int", &position(&tap.to_string()))).collect();
        let kept = (1..=taps).fold("0".to_string(), |fewer, kept| {
            let matches = (0..kept).map(|tap| format!("held_rows[{}] == {}", taps - kept + tap, wanted[tap]));
            format!("{} ? {kept} : {fewer}", matches.collect::<Vec<_>>().join(" && "))
        });
        emit!(self, "NO_UNROLL for (int tap = {kept}; tap < {taps}; tap++) {{");
        let shift = |array: &str, within: &str| {
            format!("UNROLL for (int t = 0; t < {last}; t++) {array}[t]{within} = {array}[t + 1]{within};")
        };
        self.line(&shift("held_rows", ""));
        emit!(self, "held_rows[{last}] = {};", position("tap"));
        self.for_each_pixel(|writer| {
            let at = At { y: format!("held_rows[{last}]"), x: "x".into(), halo: None, in_run: false };
            for step in steps {
                writer.line(&shift(&format!("held{step}"), "[k]"));
                emit!(writer, "held{step}[{last}][k] = {};", writer.value(writer.pass.steps[step].inputs[0], &at));
            }
        });
        self.line("}");
    }
}
