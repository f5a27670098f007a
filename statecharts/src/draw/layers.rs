//! Lays out the inside of one state in rows. Boxes and labels take turns by row. A line runs straight down through
//! each row, in a slot of its own, and bends only between rows, so it never meets a box or a label.

use super::order::{Strand, untangle};
use super::simplex::{Tie, solve};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Point {
    pub x: i32,
    pub y: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Size {
    pub width: i32,
    pub height: i32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Block {
    pub size: Size,
    /// Room to keep free at its right.
    pub aside: Size,
    pub is_start: bool,
}

#[derive(Clone, Copy)]
pub(super) enum End {
    /// The top or bottom of the state that is being laid out.
    Border,
    /// Anywhere on a block.
    Free(usize),
    /// On a block, so far from its left.
    Fixed(usize, i32),
}

/// A line that runs down. Together, links form no cycle.
pub(super) struct Link {
    pub ends: [End; 2],
    pub label: Option<Size>,
}

#[derive(Default)]
pub(super) struct Layers {
    pub size: Size,
    /// The top left corner of each block.
    pub corners: Vec<Point>,
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Route {
    /// The line is vertical at each of these.
    pub points: Vec<Point>,
    /// The middle of the label.
    pub label: Option<Point>,
}

const MARGIN: i32 = 16;
pub(super) const MAX_SLOTS: usize = 30_000;

/// The blocks come first, at their own indices, and then the places where lines pass.
struct Grid {
    blocks: usize,
    slots: Vec<Block>,
    rows: Vec<Vec<usize>>,
    /// For each link, its slots from the top, each with the line's distance from the slot's middle.
    chains: Vec<Vec<(usize, i32)>>,
    first_rows: Vec<usize>,
}

/// `head` is kept free at the top left. `None` if the lines are too many and too long.
pub(super) fn arrange(head: Size, blocks: &[Block], links: &[Link]) -> Option<Layers> {
    let mut grid = Grid::new(blocks, links)?;
    grid.order();
    grid.spread_ends(links);
    let (xs, width) = grid.columns(head);
    let (bands, height) = grid.bands(head, &xs);
    let mut corners = vec![Point::default(); blocks.len()];
    for (row, &(top, bottom)) in grid.rows.iter().zip(&bands) {
        for &slot in row.iter().filter(|&&slot| slot < blocks.len()) {
            let size = blocks[slot].size;
            corners[slot] = Point { x: xs[slot] - size.width / 2, y: (top + bottom - size.height) / 2 };
        }
    }
    let route = |(chain, &first): (&Vec<(usize, i32)>, &usize)| {
        let mut route = Route::default();
        for (step, &(slot, offset)) in chain.iter().enumerate() {
            let (x, (mut top, mut bottom)) = (xs[slot] + offset, bands[first + step]);
            if slot >= blocks.len() && grid.slots[slot].size.width > 0 {
                route.label = Some(Point { x, y: (top + bottom) / 2 });
            } else if slot < blocks.len() && step == 0 {
                top = corners[slot].y + blocks[slot].size.height;
            } else if slot < blocks.len() {
                bottom = corners[slot].y;
            }
            route.points.extend([Point { x, y: top }, Point { x, y: bottom }]);
        }
        route
    };
    let routes = grid.chains.iter().zip(&grid.first_rows).map(route).collect();
    Some(Layers { size: Size { width, height }, corners, routes })
}

/// Lines are kept short, and the start stays above all else.
fn ranks(blocks: &[Block], links: &[Link]) -> Vec<i32> {
    let pairs = links.iter().filter_map(|link| link.ends[0].block().zip(link.ends[1].block()));
    let mut ties: Vec<Tie> = pairs.map(|(from, to)| Tie { from, to, least: 1, weight: 1 }).collect();
    if let Some(from) = (0..blocks.len()).find(|&at| blocks[at].is_start && ties.iter().all(|tie| tie.to != at)) {
        ties.iter_mut().filter(|tie| tie.from == from).for_each(|tie| tie.weight = 100);
        ties.extend((0..blocks.len()).filter(|&to| to != from).map(|to| Tie { from, to, least: 1, weight: 0 }));
    }
    solve(blocks.len(), ties, 0)
}

impl End {
    pub(super) fn block(self) -> Option<usize> {
        match self {
            End::Border => None,
            End::Free(block) | End::Fixed(block, _) => Some(block),
        }
    }
}

impl Grid {
    /// Row 0 is the top border and the last row the bottom one. Blocks have the even rows between.
    fn new(blocks: &[Block], links: &[Link]) -> Option<Grid> {
        let ranks = ranks(blocks, links);
        let row_of = |block: usize| 2 * ranks[block] as usize + 2;
        let last = (0..blocks.len()).map(row_of).max().unwrap_or(0) + 2;
        let span = |link: &Link| (link.ends[0].block().map_or(0, row_of), link.ends[1].block().map_or(last, row_of));
        let spans: Vec<(usize, usize)> = links.iter().map(span).collect();
        if spans.iter().map(|(top, bottom)| bottom - top).sum::<usize>() > MAX_SLOTS {
            return None;
        }

        // A long line has a choice of rows for its label, and takes the emptiest.
        let (mut filled, mut label_rows) = (vec![0; last + 1], vec![None; links.len()]);
        let mut by_length: Vec<usize> = (0..links.len()).collect();
        by_length.sort_by_key(|&link| spans[link].1 - spans[link].0);
        for link in by_length {
            let (Some(size), (top, bottom)) = (links[link].label, spans[link]) else { continue };
            let row =
                (top + 1..bottom).step_by(2).min_by_key(|&row| (filled[row], row.abs_diff((top + bottom) / 2)))?;
            filled[row] += size.width;
            label_rows[link] = Some(row);
        }

        let (mut slots, mut rows, mut chains) = (blocks.to_vec(), vec![Vec::new(); last + 1], Vec::new());
        (0..blocks.len()).for_each(|block| rows[row_of(block)].push(block));
        for ((link, &(top, bottom)), label_row) in links.iter().zip(&spans).zip(label_rows) {
            let stop = |row: usize| match link.ends[usize::from(row != top)] {
                End::Free(block) if row == top || row == bottom => (block, 0),
                End::Fixed(block, x) if row == top || row == bottom => (block, x - blocks[block].size.width / 2),
                _ => {
                    let size = link.label.filter(|_| label_row == Some(row)).unwrap_or_default();
                    rows[row].push(slots.len());
                    slots.push(Block { size, ..Block::default() });
                    (slots.len() - 1, 0)
                }
            };
            chains.push((top..=bottom).map(stop).collect());
        }
        Some(Grid { blocks: blocks.len(), slots, rows, chains, first_rows: spans.iter().map(|span| span.0).collect() })
    }

    fn strands(&self) -> impl Iterator<Item = [(usize, i32); 2]> {
        self.chains.iter().flat_map(|chain| chain.windows(2).map(|pair| [pair[0], pair[1]]))
    }

    fn order(&mut self) {
        let lean = |(slot, offset): (usize, i32)| offset as f32 / (self.slots[slot].size.width + 1) as f32;
        let strands: Vec<_> =
            self.strands().map(|ends| Strand { slots: ends.map(|end| end.0), lean: ends.map(lean) }).collect();
        self.rows = untangle(std::mem::take(&mut self.rows), &strands);
    }

    /// Shares out the top and bottom of each block among its free ends, between the fixed ones, in the order in which
    /// their lines lead away.
    fn spread_ends(&mut self, links: &[Link]) {
        let mut index = vec![0; self.slots.len()];
        self.rows.iter().flat_map(|row| row.iter().enumerate()).for_each(|(at, &slot)| index[slot] = at);
        let mut sides = vec![Vec::new(); 2 * self.blocks];
        for (at, (link, chain)) in links.iter().zip(&self.chains).enumerate() {
            for (side, step, next) in [(0, 0, 1), (1, chain.len() - 1, chain.len() - 2)] {
                if let Some(block) = link.ends[side].block() {
                    let free = matches!(link.ends[side], End::Free(_));
                    sides[2 * block + side].push((index[chain[next].0], at, step, free));
                }
            }
        }
        for (side, ends) in sides.iter_mut().enumerate() {
            ends.sort_unstable();
            let half = self.slots[side / 2].size.width / 2;
            let mut left = -half;
            for run in ends.split_inclusive(|end| !end.3) {
                let fixed = run.last().filter(|end| !end.3).map(|&(_, link, step, _)| self.chains[link][step].1);
                let (right, count) = (fixed.unwrap_or(half), run.iter().filter(|end| end.3).count() as i32);
                for (nth, &(_, link, step, _)) in (1..=count).zip(run) {
                    self.chains[link][step].1 = left + (right - left) * nth / (count + 1);
                }
                left = right;
            }
        }
    }

    /// The middle of each slot, and the whole width.
    fn columns(&self, head: Size) -> (Vec<i32>, i32) {
        let (left, right) = (self.slots.len(), self.slots.len() + 1);
        let half = |slot: usize| self.slots[slot].size.width / 2;
        let reach = |slot: usize| half(slot) + self.slots[slot].aside.width;
        let air = |slot: usize| if slot < self.blocks { 12 } else { 6 };
        let mut ties = vec![Tie { from: left, to: right, least: 0, weight: 4 }];
        let mut apart = |from, to, least| ties.push(Tie { from, to, least, weight: 0 });
        for (at, row) in self.rows.iter().enumerate() {
            let (Some(&first), Some(&last)) = (row.first(), row.last()) else { continue };
            apart(left, first, half(first) + if at == 0 { MARGIN.max(head.width) } else { MARGIN });
            apart(last, right, reach(last) + MARGIN);
            for pair in row.windows(2) {
                apart(pair[0], pair[1], reach(pair[0]) + air(pair[0]) + air(pair[1]) + half(pair[1]));
            }
        }
        // A point that is tied below both ends of a strand makes it cost its sideways travel.
        let mut points = right + 1;
        for ends in self.strands() {
            let weight = if ends.iter().all(|end| end.0 >= self.blocks) { 6 } else { 2 };
            ties.extend(ends.map(|(to, offset)| Tie { from: points, to, least: -offset, weight }));
            points += 1;
        }
        let places = solve(points, ties, self.blocks);
        let width = places[right] - places[left];
        let shift = (head.width - width).max(0) / 2 - places[left];
        (places[..left].iter().map(|place| place + shift).collect(), width.max(head.width))
    }

    /// The top and bottom of each row, and the whole height. Lines that travel far get more room to bend in.
    fn bands(&self, head: Size, xs: &[i32]) -> (Vec<(i32, i32)>, i32) {
        let mut gaps = vec![6; self.rows.len()];
        for (chain, first) in self.chains.iter().zip(&self.first_rows) {
            for (step, pair) in chain.windows(2).enumerate() {
                let travel = (xs[pair[0].0] + pair[0].1 - xs[pair[1].0] - pair[1].1).abs();
                gaps[first + step] = gaps[first + step].max((8 + travel.isqrt() * 3).min(110));
            }
        }
        let (mut bands, mut y) = (Vec::new(), 0);
        for (at, row) in self.rows.iter().enumerate() {
            // Lines run straight for the length of an arrowhead above and below a block.
            let stub = |slot: usize| if slot < self.blocks { 16 } else { 0 };
            let tall = |&slot: &usize| (self.slots[slot].size.height + stub(slot)).max(self.slots[slot].aside.height);
            let height = if at == 0 { head.height } else { row.iter().map(tall).max().unwrap_or(0) };
            bands.push((y, y + height));
            y += height + gaps[at];
        }
        let height = bands.last().map_or(0, |band| band.1);
        (bands, height)
    }
}
