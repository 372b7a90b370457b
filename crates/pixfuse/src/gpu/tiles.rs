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
        emit!(self, "for (u32 i = THREAD; i < {}; i += {}) {{", rows * cols, self.design.capabilities.threads);
        emit!(self, "const int y = top - {down} + (int)(i % {rows}), x = left - {across} + (int)(i / {rows});");
        self.fill_bordered(tiles);
        self.line("}");
    }

    /// Fills tiles in blocks of a run by a few rows. Only a block that crosses an edge of the image has to find its border.
    fn fill_aprons(&mut self, tiles: &[Tile]) {
        let (design, halo, frame) = (self.design, tiles[0].halo, self.pass.steps[tiles[0].plane.step()].frame);
        let (pixels, margin, block_rows) = (design.pixels, design.margin(halo), design.fill_rows(tiles));
        let (rows, runs) = (design.tile_extent(halo)[0], design.runs(halo));
        let (blocks, last_rows) = (rows.div_ceil(block_rows), (rows - 1) % block_rows + 1);
        emit!(self, "NO_UNROLL for (u32 i = THREAD; i < {}; i += {}) {{", blocks * runs, design.capabilities.threads);
        emit!(self, "const int count = i < {} ? {block_rows} : {last_rows};", (blocks - 1) * runs);
        emit!(self, "const int upper = top - {} + (int)(i / {runs}) * {block_rows};", halo[0]);
        emit!(self, "const int first = left - {margin} + (int)(i % {runs}) * {pixels};");
        let (frame, is_own_frame) = (format!("frame{frame}"), frame == 0);
        let is_inside = format!(
            "upper >= {frame}_top && upper + count <= {frame}_bottom && first >= {frame}_left && first + {pixels} <= {frame}_right"
        );
        emit!(self, "if ({}{is_inside}) {{", if is_own_frame { "aligned && " } else { "" });
        let each_row =
            format!("UNROLL for (int row = 0; row < {block_rows}; row++) if (row < {last_rows} || row < count) {{");
        let pass = self.pass;
        let words = |tile: &Tile| pixels * pass.dtype(tile.plane).size() / 4;
        for (index, tile) in tiles.iter().enumerate() {
            emit!(self, "u32 filled{index}[{block_rows}][{}] = {{{{0}}}};", words(tile));
        }
        // Stores come last, or the compiler would read the taps that rows share again after each.
        self.line(&each_row);
        self.line("const int y = upper + row;");
        self.run_of_pixels(|writer| {
            let at = At { y: "y".into(), x: "x".into(), halo: Some(halo), in_run: is_own_frame };
            for (index, tile) in tiles.iter().enumerate() {
                emit!(
                    writer,
                    "PUT_{}(filled{index}[row], k, {});",
                    pass.dtype(tile.plane),
                    writer.value(tile.plane, &at)
                );
            }
        });
        self.line("}");
        self.line(&each_row);
        for (index, &tile) in tiles.iter().enumerate() {
            let run = format!("((IN_LOCAL u32*)&{})", self.in_tile(tile, "upper + row", "first"));
            emit!(self, "UNROLL for (int w = 0; w < {}; w++) {run}[w] = filled{index}[row][w];", words(&tile));
        }
        self.line("}");
        self.line("} else {");
        emit!(self, "NO_UNROLL for (u32 k = 0; k < (u32)count * {pixels}; k++) {{");
        emit!(self, "const int y = upper + (int)(k / {pixels}), x = first + (int)(k % {pixels});");
        self.fill_bordered(tiles);
        self.line("}");
        self.line("}");
        self.line("}");
    }
}
