//! Writes a figure as SVG. It has no script, link or id, and its styles reach nothing outside it, so that a page can
//! hold several.

use super::figure::{Arrow, Figure, Line, Node, Shape};
use super::layers::{Point, Route, Size};
use super::nest::{LINE_HEIGHT, LOOP_WIDTH, Layout, PADDING, TITLE_HEIGHT, head_size, label_size};
use std::fmt::Write;

const STYLE: &str = include_str!("style.css");
const HEAD_LENGTH: i32 = 8;

pub(super) fn write(figure: &Figure, layout: &Layout) -> String {
    let Size { width, height } = layout.boxes[0].1;
    let mut svg = Svg { figure, layout, text: String::new() };
    _ = write!(
        svg.text,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"midfuzz-chart\" role=\"img\" aria-label=\"Statechart\" \
         width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n<style>\n{STYLE}</style>\n\
         <rect class=\"paper\" width=\"{width}\" height=\"{height}\"/>\n"
    );
    for (node, &(corner, size)) in figure.nodes.iter().zip(&layout.boxes).skip(1) {
        svg.node(node, corner, size);
    }
    for (arrow, route) in figure.arrows.iter().zip(&layout.routes) {
        svg.arrow(arrow, route);
    }
    svg.text + "</svg>\n"
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

struct Svg<'a> {
    figure: &'a Figure,
    layout: &'a Layout,
    text: String,
}

impl Svg<'_> {
    fn open(&mut self, kind: &str, classes: &[String]) {
        let classes: Vec<&str> = [kind].into_iter().chain(classes.iter().map(String::as_str)).collect();
        _ = write!(self.text, "<g class=\"{}\">", escape(&classes.join(" ")));
    }

    fn rect(&mut self, class: &str, Point { x, y }: Point, Size { width, height }: Size, radius: i32) {
        _ = write!(
            self.text,
            r#"<rect class="{class}" x="{x}" y="{y}" width="{width}" height="{height}" rx="{radius}"/>"#
        );
    }

    fn circle(&mut self, class: &str, Point { x, y }: Point, radius: i32) {
        _ = write!(self.text, r#"<circle class="{class}" cx="{x}" cy="{y}" r="{radius}"/>"#);
    }

    fn path(&mut self, class: &str, steps: &str) {
        _ = write!(self.text, r#"<path class="{class}" d="{steps}"/>"#);
    }

    fn words(&mut self, class: &str, x: i32, y: i32, text: &str) {
        let (class, text) = (escape(class.trim_end()), escape(text));
        _ = write!(self.text, r#"<text class="{class}" x="{x}" y="{y}" xml:space="preserve">{text}</text>"#);
    }

    fn lines(&mut self, lines: &[Line], x: i32, top: i32) {
        for (nth, line) in (0..).zip(lines) {
            self.words(&format!("note {}", line.class), x, top + 13 + nth * LINE_HEIGHT, &line.text);
        }
    }

    fn node(&mut self, node: &Node, corner: Point, size: Size) {
        let (kind, radius) = (node.shape.class(), size.width / 2);
        let middle @ Point { x, y } = Point { x: corner.x + radius, y: corner.y + size.height / 2 };
        let cross = |arm: i32| format!("M{} {}l{2} {2}m0 -{2}l-{2} {2}", x - arm, y - arm, 2 * arm);
        self.open(&if node.children.is_empty() { kind.into() } else { format!("{kind} nesting") }, &node.classes);
        match node.shape {
            Shape::State | Shape::Final | Shape::Parallel | Shape::Region | Shape::Any => {
                self.boxed(node, corner, size)
            }
            Shape::Initial | Shape::Junction => self.circle("solid", middle, radius),
            Shape::Bar => self.rect("solid", corner, size, 2),
            Shape::Choice => self
                .path("body", &format!("M{x} {}l{radius} {radius}l-{radius} {radius}l-{radius} -{radius}z", corner.y)),
            Shape::History | Shape::DeepHistory => {
                self.circle("body", middle, radius);
                self.words("name centred", x, y + 5, if node.shape == Shape::History { "H" } else { "H*" });
            }
            Shape::Entry => self.circle("body", middle, radius),
            Shape::Exit => {
                self.circle("body", middle, radius);
                self.path("line", &cross(6));
            }
            Shape::Terminate => self.path("line", &cross(8)),
        }
        let side = node.side_lines();
        self.lines(&side, corner.x + size.width + 6, y - label_size(&side).unwrap_or_default().height / 2);
        self.text.push_str("</g>\n");
    }

    fn boxed(&mut self, node: &Node, corner: Point, size: Size) {
        self.rect("body", corner, size, if node.shape == Shape::Region { 4 } else { 9 });
        if node.shape == Shape::Final {
            let inner = Size { width: size.width - 6, height: size.height - 6 };
            self.rect("body", Point { x: corner.x + 3, y: corner.y + 3 }, inner, 6);
        }
        let (left, is_leaf) = (corner.x + PADDING + 2, node.children.is_empty());
        let (class, x) = if is_leaf { ("name centred", corner.x + size.width / 2) } else { ("name", left) };
        self.words(class, x, corner.y + 20, &node.title());
        if !node.lines.is_empty() {
            let length = if is_leaf { size.width } else { head_size(node).width } - 2 * PADDING;
            self.path("rule", &format!("M{} {}h{length}", corner.x + PADDING, corner.y + TITLE_HEIGHT - 1));
            self.lines(&node.lines, left, corner.y + TITLE_HEIGHT + 1);
        }
    }

    /// Moves the end of a line from the box around a node to the node's own outline.
    fn touch(&self, node: usize, end: &mut Point) {
        let (corner, size) = self.layout.boxes[node];
        let radius = size.width / 2;
        let aside = (end.x - corner.x - radius).abs().min(radius);
        let inset = match self.figure.nodes[node].shape {
            Shape::Choice => aside,
            Shape::Bar => 0,
            shape if shape.is_boxed() => 0,
            _ => radius - (radius * radius - aside * aside).isqrt(),
        };
        end.y += if end.y == corner.y { inset } else { -inset };
    }

    fn arrow(&mut self, arrow: &Arrow, route: &Route) {
        self.open("transition", &arrow.classes);
        let size = label_size(&arrow.lines).unwrap_or_default();
        let middle =
            if route.points.len() < 2 { Some(self.round_trip(arrow.from, size)) } else { self.line(arrow, route) };
        if let Some(Point { x, y }) = middle.filter(|_| !arrow.lines.is_empty()) {
            let corner = Point { x: x - size.width / 2, y: y - size.height / 2 };
            self.rect("label", corner, size, 3);
            self.lines(&arrow.lines, corner.x + 5, corner.y);
        }
        self.text.push_str("</g>\n");
    }

    /// Gives the middle of the label.
    fn line(&mut self, arrow: &Arrow, route: &Route) -> Option<Point> {
        let (mut points, last) = (route.points.clone(), route.points.len() - 1);
        self.touch(arrow.from, &mut points[0]);
        self.touch(arrow.to, &mut points[last]);
        let (tip, way) = (points[last], (points[last].y - points[0].y).signum());
        points[last].y -= way * (HEAD_LENGTH - 1);
        let mut steps = format!("M{} {}", points[0].x, points[0].y);
        for (at, pair) in points.windows(2).enumerate() {
            let (from, Point { x, y }, bend) = (pair[0], pair[1], (pair[0].y + pair[1].y) / 2);
            if from.x != x {
                _ = write!(steps, "C{} {bend} {x} {bend} {x} {y}", from.x);
            } else if points.get(at + 2).is_none_or(|next| next.x != x) {
                _ = write!(steps, "V{y}");
            }
        }
        self.path("line", &steps);
        self.path("head", &format!("M{} {}l4 {}h-8z", tip.x, tip.y, -way * HEAD_LENGTH));
        route.label
    }

    /// An arrow from a node to itself. Gives the middle of the label.
    fn round_trip(&mut self, node: usize, label: Size) -> Point {
        let (corner, size) = self.layout.boxes[node];
        let name = label_size(&self.figure.nodes[node].side_lines()).unwrap_or_default();
        let (x, y, out) = (corner.x + size.width, corner.y + size.height / 2, name.width + LOOP_WIDTH - 8);
        self.path("line", &format!("M{x} {}h{out}a8 8 0 0 1 0 16H{}", y - 8, x + HEAD_LENGTH - 1));
        self.path("head", &format!("M{x} {}l{HEAD_LENGTH} 4v-8z", y + 8));
        Point { x: x + out + 8 + label.width / 2, y }
    }
}
