//! Writes the loops that fill a group's tiles in local memory.

use super::design::Tile;
use super::values::{At, Writer, emit};
use crate::plan::pass::{Kind, Plane};

impl Writer<'_> {
    pub fn fill_tiles(&mut self) {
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
        let threads = self.design.capabilities.threads;
        let has_plain_form =
            threads.is_multiple_of(rows) && cols.is_multiple_of(threads / rows) && tiles[0].halo == [0; 2];
        let is_inside = format!("top + {rows} <= frame0_bottom && left + {cols} <= frame0_right");
        let has_squares = has_plain_form && self.fill_in_squares(tiles, &is_inside);
        if has_plain_form {
            emit!(self, "if ({is_inside}) {{");
            emit!(self, "UNROLL for (int column = 0; column < {cols}; column += {}) {{", threads / rows);
            emit!(
                self,
                "const int y = top + (int)((u32)THREAD % {rows}), x = left + (int)((u32)THREAD / {rows}) + column;"
            );
            let at = At { y: "y".into(), x: "x".into(), halo: None, in_run: false };
            tiles
                .iter()
                .for_each(|&tile| emit!(self, "{} = {};", self.in_tile(tile, "y", "x"), self.value(tile.plane, &at)));
            self.line("}");
            self.line("} else {");
        }
        emit!(self, "NO_UNROLL for (u32 i = THREAD; i < {}; i += {threads}) {{", rows * cols);
        emit!(self, "const int y = top - {down} + (int)(i % {rows}), x = left - {across} + (int)(i / {rows});");
        self.fill_bordered(tiles);
        (0..=usize::from(has_plain_form) + usize::from(has_squares)).for_each(|_| self.line("}"));
    }

    /// Moves narrow elements in whole words where those are aligned, turning squares of them in registers.
    /// If it gives true, it has opened a block for the other cases.
    fn fill_in_squares(&mut self, tiles: &[Tile], is_inside: &str) -> bool {
        const SIDE: usize = 4;
        let (index, threads) = (tiles[0].plane.step(), self.design.capabilities.threads);
        let ([rows, cols], step) = (self.design.tile_extent([0; 2]), &self.pass.steps[index]);
        let (dtype, planes, size, lanes) = (step.dtype, step.planes, step.dtype.size(), rows / SIDE);
        let fits = rows.is_multiple_of(SIDE) && (lanes * cols / SIDE).is_multiple_of(threads);
        if size >= 4 || !fits || tiles.iter().any(|tile| tile.plane.step() != index) {
            return false;
        }
        let lowest = |y: &str| format!("s{index} + ({y} + (s{index}_row < 0 ? {} : 0)) * s{index}_row", SIDE - 1);
        emit!(self, "if ({is_inside} && (((size_t)({}) | (size_t)s{index}_column) & 3) == 0) {{", lowest("top"));
        emit!(self, "u32 words[{}][{SIDE}][{}];", lanes * cols / SIDE / threads, planes * size);
        let each_square = |writer: &mut Self| {
            emit!(writer, "UNROLL for (int square = 0; square < {}; square++) {{", lanes * cols / SIDE / threads);
            emit!(writer, "const int y = top + (int)((u32)THREAD % {lanes}) * {SIDE};");
            emit!(
                writer,
                "const int x = left + ((int)((u32)THREAD / {lanes}) + square * {}) * {SIDE};",
                threads / lanes
            );
        };
        each_square(self);
        emit!(self, "UNROLL for (int k = 0; k < {SIDE}; k++) UNROLL for (int w = 0; w < {}; w++)", planes * size);
        emit!(self, "  words[square][k][w] = ((GLOBAL const u32*)({} + (x + k) * s{index}_column))[w];", lowest("y"));
        self.line("}");
        each_square(self);
        emit!(self, "UNROLL for (int pixel = 0; pixel < {SIDE}; pixel++) {{");
        emit!(self, "const int row = y + (s{index}_row < 0 ? {} - pixel : pixel);", SIDE - 1);
        for &tile in tiles {
            let (run, element) =
                (self.fresh(), format!("GET_{dtype}(words[square][k], pixel * {planes} + {})", tile.plane.index));
            emit!(self, "u32 {run}[{size}] = {{0}};");
            emit!(self, "UNROLL for (int k = 0; k < {SIDE}; k++) PUT_{dtype}({run}, k, {element});");
            emit!(
                self,
                "UNROLL for (int w = 0; w < {size}; w++) ((LOCAL_WORD*)&{})[w] = {run}[w];",
                self.in_tile(tile, "row", "x")
            );
        }
        ["}", "}", "} else {"].into_iter().for_each(|line| self.line(line));
        true
    }

    /// Fills tiles in blocks of a run by a few rows, where those lie inside the image. All threads then share the rest,
    /// pixel by pixel, which has to find its border.
    fn fill_aprons(&mut self, tiles: &[Tile]) {
        let (design, halo, frame) = (self.design, tiles[0].halo, self.pass.steps[tiles[0].plane.step()].frame);
        let (pixels, margin, block_rows) = (design.pixels, design.margin(halo), design.fill_rows(tiles));
        let (rows, runs) = (design.tile_extent(halo)[0], design.runs(halo));
        let (blocks, last_rows) = (rows.div_ceil(block_rows), (rows - 1) % block_rows + 1);
        let (threads, is_own_frame, frame) = (design.capabilities.threads, frame == 0, format!("frame{frame}"));
        let in_vectors = is_own_frame && tiles.iter().any(|tile| tile.loads);
        let has_both_forms =
            in_vectors && design.affords_both_forms(block_rows, tiles.iter().map(|tile| tile.cost).sum());
        let aligned = if in_vectors && !has_both_forms { "aligned" } else { "true" };
        let ([down, across], cols) = (halo, runs * pixels);
        self.line("{");
        emit!(self, "const int tile_top = top - {down}, tile_left = left - {margin};");
        emit!(self, "const Span rows = whole_blocks(tile_top, {rows}, {block_rows}, {frame}_top, {frame}_bottom);");
        emit!(
            self,
            "const Span cols = whole_blocks(tile_left, {aligned} ? {cols} : 0, {pixels}, {frame}_left, {frame}_right);"
        );
        emit!(self, "NO_UNROLL for (u32 i = THREAD; i < {}; i += OPAQUE_THREADS({threads})) {{", blocks * runs);
        emit!(self, "const int count = i < {} ? {block_rows} : {last_rows};", (blocks - 1) * runs);
        emit!(
            self,
            "const int upper = tile_top + (int)(i / {runs}) * {block_rows}, first = tile_left + (int)(i % {runs}) * {pixels};"
        );
        self.line("if (upper >= rows.start && upper < rows.end && first >= cols.start && first < cols.end) {");
        let each_row =
            format!("UNROLL for (int row = 0; row < {block_rows}; row++) if (row < {last_rows} || row < count) {{");
        let pass = self.pass;
        let words = |tile: &Tile| pixels * pass.dtype(tile.plane).size() / 4;
        for (index, tile) in tiles.iter().enumerate() {
            emit!(self, "u32 filled{index}[{block_rows}][{}] = {{{{0}}}};", words(tile));
        }
        // Stores come last, or the compiler would read the taps that rows share again after each.
        if has_both_forms {
            self.line("if (!aligned) {");
            self.compute_block(tiles, &each_row, false);
            self.line("} else {");
        }
        self.compute_block(tiles, &each_row, is_own_frame);
        if has_both_forms {
            self.line("}");
        }
        self.line(&each_row);
        for (index, &tile) in tiles.iter().enumerate() {
            let run = format!("((LOCAL_WORD*)&{})", self.in_tile(tile, "upper + row", "first"));
            emit!(self, "UNROLL for (int w = 0; w < {}; w++) {run}[w] = filled{index}[row][w];", words(&tile));
        }
        self.line("}");
        self.line("}");
        self.line("}");
        emit!(self, "if (rows.end - rows.start < {rows} || cols.end - cols.start < {cols}) {{");
        let needed = |first: &str, extent: usize, reach: usize, [low, high]: [&str; 2]| {
            format!(
                "{{max({first}, {frame}_{low}) - {reach}, min({first} + {}, {frame}_{high}) + {reach}}}",
                extent - 2 * reach
            )
        };
        emit!(self, "const Span all_rows = {};", needed("top", rows, down, ["top", "bottom"]));
        emit!(
            self,
            "const Span all_cols = {};",
            needed("left", design.tile_extent(halo)[1], across, ["left", "right"])
        );
        self.fill_around(tiles);
        (0..2).for_each(|_| self.line("}"));
    }

    /// Computes the words of a thread's block. Planes that share nothing take turns, and so need fewer registers.
    fn compute_block(&mut self, tiles: &[Tile], each_row: &str, in_run: bool) {
        let pass = self.pass;
        let is_apart = |tile: &Tile| {
            let step = &pass.steps[pass.steps[tile.plane.step()].inputs[0].step()];
            matches!(step.kind, Kind::Filter { .. }) && step.planes == 1
        };
        let together = if tiles.iter().all(is_apart) { 1 } else { tiles.len() };
        for (part, first) in tiles.chunks(together).zip((0..).step_by(together)) {
            self.line(each_row);
            self.line("const int y = upper + row;");
            self.run_of_pixels(|writer| {
                let at = At { y: "y".into(), x: "x".into(), halo: Some(tiles[0].halo), in_run };
                for (tile, index) in part.iter().zip(first..) {
                    emit!(
                        writer,
                        "PUT_{}(filled{index}[row], k, {});",
                        pass.dtype(tile.plane),
                        writer.value(tile.plane, &at)
                    );
                }
            });
            self.line("}");
        }
    }

    /// Fills `all_rows` by `all_cols`, but for the hole that `rows` and `cols` span: whole rows, then those beside it.
    fn fill_around(&mut self, tiles: &[Tile]) {
        self.line("const Span down = within(rows, all_rows), across = within(cols, all_cols);");
        self.line("const int hole_rows = down.end - down.start, hole_cols = across.end - across.start;");
        self.line("const int length = max(all_cols.end - all_cols.start, 0);");
        self.line("const int in_rows = (max(all_rows.end - all_rows.start, 0) - hole_rows) * length;");
        let threads = self.design.capabilities.threads;
        emit!(
            self,
            "NO_UNROLL for (int i = THREAD; i < in_rows + hole_rows * (length - hole_cols); i += {threads}) {{"
        );
        self.line("const u32 place = i < in_rows ? i : i - in_rows, each = i < in_rows ? length : length - hole_cols;");
        self.line("const int row = place / each, column = place % each;");
        self.line(
            "const int y = all_rows.start + row + (i >= in_rows ? down.start : row >= down.start ? hole_rows : 0);",
        );
        self.line("const int x = all_cols.start + column + (i >= in_rows && column >= across.start ? hole_cols : 0);");
        self.fill_bordered(tiles);
        self.line("}");
    }
}
