//! Lays out a whole figure. Each state that holds others is laid out alone, innermost first, and is then a block in its
//! parent. An arrow is cut where it crosses a border, and its pieces are joined again at the end.

use super::figure::{Figure, Line, Node, ROOT, Shape};
use super::layers::{Block, End, Layers, Link, Point, Route, Size, arrange};
use unicode_width::UnicodeWidthStr;

pub(super) const LINE_HEIGHT: i32 = 14;
pub(super) const TITLE_HEIGHT: i32 = 30;
pub(super) const PADDING: i32 = 10;
/// How far an arrow from a state to itself stands out.
pub(super) const LOOP_WIDTH: i32 = 26;

pub(super) struct Layout {
    /// The top left corner and the size of each node.
    pub boxes: Vec<(Point, Size)>,
    /// For each arrow, from its source. One that returns to its source has no points.
    pub routes: Vec<Route>,
}

/// The part of an arrow that lies directly within one node. An end is a child of that node, or else its border.
#[derive(Clone, Copy)]
struct Piece {
    arrow: usize,
    /// Which piece of the arrow this is, from the top.
    nth: usize,
    ends: [Option<usize>; 2],
    labelled: bool,
}

/// Text is set in a font of fixed pitch, 0.6 of its size, so its width is known with no font at hand.
pub(super) fn text_width(text: &str, size: i32) -> i32 {
    (text.width() as i32 * size * 61 + 99) / 100
}

pub(super) fn label_size(lines: &[Line]) -> Option<Size> {
    let width = lines.iter().map(|line| text_width(&line.text, 11)).max()?;
    Some(Size { width: width + 10, height: lines.len() as i32 * LINE_HEIGHT + 4 })
}

/// The room for a state's name and the lines below it.
pub(super) fn head_size(node: &Node) -> Size {
    let lines = label_size(&node.lines).map(|size| Size { width: size.width - 10, height: size.height + 6 });
    let lines = lines.unwrap_or_default();
    Size {
        width: text_width(&node.title(), 13).max(lines.width) + 2 * PADDING + 4,
        height: TITLE_HEIGHT + lines.height,
    }
}

/// `None` if the figure is too tangled.
pub(super) fn lay_out(figure: &Figure) -> Option<Layout> {
    let count = figure.nodes.len();
    let (pieces, turned) = cut(figure);
    let (mut blocks, mut ends) = (vec![Block::default(); count], vec![[0; 2]; count]);
    for piece in pieces.iter().flatten() {
        (0..2).for_each(|side| piece.ends[side].into_iter().for_each(|node| ends[node][side] += 1));
    }
    let mut insides: Vec<Layers> = (0..count).map(|_| Layers::default()).collect();
    for (at, node) in figure.nodes.iter().enumerate().rev() {
        let mut size = plain_size(node, ends[at][0].max(ends[at][1]));
        if !node.children.is_empty() {
            let link = |piece: &Piece| {
                let end = |end: Option<usize>| {
                    let Some(child) = end else { return End::Border };
                    let block = node.children.iter().position(|&other| other == child).unwrap_or(0);
                    let Some(inner) = pieces[child].iter().position(|inner| inner.arrow == piece.arrow) else {
                        return End::Free(block);
                    };
                    let points = &insides[child].routes[inner].points;
                    End::Fixed(block, points[if pieces[child][inner].nth < piece.nth { points.len() - 1 } else { 0 }].x)
                };
                let label = label_size(&figure.arrows[piece.arrow].lines).filter(|_| piece.labelled);
                Link { ends: piece.ends.map(end), label }
            };
            let links: Vec<Link> = pieces[at].iter().map(link).collect();
            let children: Vec<Block> = node.children.iter().map(|&child| blocks[child]).collect();
            let head = if at == ROOT { Size::default() } else { size };
            insides[at] = arrange(head, &children, &links)?;
            size = insides[at].size;
        }
        blocks[at] = Block { size, aside: aside(figure, at), is_start: node.shape == Shape::Initial };
    }

    let mut boxes: Vec<_> = blocks.iter().map(|block| (Point::default(), block.size)).collect();
    let mut parts = vec![Vec::new(); figure.arrows.len()];
    for (at, node) in figure.nodes.iter().enumerate() {
        let origin = boxes[at].0;
        let moved = |point: &Point| Point { x: origin.x + point.x, y: origin.y + point.y };
        node.children.iter().zip(&insides[at].corners).for_each(|(&child, corner)| boxes[child].0 = moved(corner));
        for (piece, route) in pieces[at].iter().zip(&insides[at].routes) {
            let points = route.points.iter().map(moved).collect();
            parts[piece.arrow].push((piece.nth, Route { points, label: route.label.as_ref().map(moved) }));
        }
    }
    Some(Layout { boxes, routes: parts.into_iter().zip(turned).map(|(parts, turned)| join(parts, turned)).collect() })
}

fn join(mut parts: Vec<(usize, Route)>, turned: bool) -> Route {
    parts.sort_by_key(|part| part.0);
    let label = parts.iter().find_map(|part| part.1.label);
    let mut points: Vec<Point> = parts.into_iter().flat_map(|part| part.1.points).collect();
    points.dedup();
    if turned {
        points.reverse();
    }
    Route { points, label }
}

/// The size of a node without its children, when so many lines end on one side of it.
fn plain_size(node: &Node, ends: i32) -> Size {
    let square = |side| Size { width: side, height: side };
    match node.shape {
        Shape::State | Shape::Final | Shape::Parallel | Shape::Region | Shape::Any => {
            let head = head_size(node);
            Size { width: head.width.max(56).max(14 * (ends + 1)), ..head }
        }
        Shape::Bar => Size { width: 28 * (ends + 1), height: 6 },
        Shape::Initial | Shape::Junction => square(14),
        Shape::Choice | Shape::History | Shape::DeepHistory => square(28),
        Shape::Entry | Shape::Exit | Shape::Terminate => square(18),
    }
}

/// The room at a node's right: for its name if it has no box to hold it, and for an arrow to itself.
fn aside(figure: &Figure, at: usize) -> Size {
    let name = label_size(&figure.nodes[at].side_lines()).unwrap_or_default();
    match figure.arrows.iter().find(|arrow| arrow.from == at && arrow.to == at) {
        Some(arrow) => {
            let label = label_size(&arrow.lines).unwrap_or_default();
            Size { width: name.width + LOOP_WIDTH + label.width, height: name.height.max(label.height) }
        }
        None => name,
    }
}

/// The pieces within each node, and for each arrow whether it runs up.
fn cut(figure: &Figure) -> (Vec<Vec<Piece>>, Vec<bool>) {
    // For each arrow: the innermost node that holds it, and the ways down from there to its two ends.
    let mut ways = Vec::new();
    let mut next = vec![Vec::new(); figure.nodes.len()];
    for arrow in &figure.arrows {
        let (from, to) = (figure.path(arrow.from), figure.path(arrow.to));
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        if let (Some(&from), Some(&to)) = (from.get(shared), to.get(shared)) {
            next[from].push(to);
        }
        ways.push((from[shared - 1], from[shared..].to_vec(), to[shared..].to_vec()));
    }
    let finished = finishing_times(figure, &next);
    let (mut pieces, mut turned) = (vec![Vec::new(); figure.nodes.len()], Vec::new());
    for (arrow, (holder, from, to)) in ways.into_iter().enumerate() {
        let up = from.first().zip(to.first()).is_some_and(|(&from, &to)| finished[from] < finished[to]);
        turned.push(up);
        let (upper, lower) = if up { (to, from) } else { (from, to) };
        let ends = [upper.first().copied(), lower.first().copied()];
        let leaving = upper.windows(2).rev().map(|pair| (pair[0], [Some(pair[1]), None]));
        let entering = lower.windows(2).map(|pair| (pair[0], [None, Some(pair[1])]));
        let between = (ends != [None, None]).then_some((holder, ends));
        for (nth, (node, ends)) in leaving.chain(between).chain(entering).enumerate() {
            pieces[node].push(Piece { arrow, nth, ends, labelled: node == holder });
        }
    }
    (pieces, turned)
}

/// When a depth-first walk from the initial states leaves each node. The arrows to a later time are those that close
/// a cycle.
fn finishing_times(figure: &Figure, next: &[Vec<usize>]) -> Vec<usize> {
    let (mut seen, mut finished, mut time) = (vec![false; next.len()], vec![0; next.len()], 0);
    let mut starts: Vec<usize> = (0..next.len()).collect();
    starts.sort_by_key(|&node| figure.nodes[node].shape != Shape::Initial);
    for start in starts {
        let mut stack = if std::mem::replace(&mut seen[start], true) { Vec::new() } else { vec![start] };
        while let Some(&node) = stack.last() {
            if let Some(&to) = next[node].iter().filter(|&&to| !seen[to]).min() {
                seen[to] = true;
                stack.push(to);
            } else {
                time += 1;
                finished[node] = time;
                stack.pop();
            }
        }
    }
    finished
}
