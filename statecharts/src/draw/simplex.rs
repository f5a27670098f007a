//! Places points on a line, each pair at least so far apart and as close as its weight asks, by the network simplex
//! method. The layout uses it twice: for the rows, and for the places within them.

/// `to` lies at least `least` beyond `from`, and each unit between them costs `weight`.
#[derive(Clone, Copy)]
pub(super) struct Tie {
    pub from: usize,
    pub to: usize,
    pub least: i32,
    pub weight: i32,
}

/// Visits of ties after which the search stops. Every step keeps all the distances, so only beauty is lost.
const EFFORT: usize = 150_000_000;

/// The ties must form no cycle. Where one of the first `centred` points can slide at no cost, it is put in the middle
/// of its room.
pub(super) fn solve(points: usize, mut ties: Vec<Tie>, centred: usize) -> Vec<i32> {
    let mut is_first = vec![true; points];
    ties.iter().for_each(|tie| is_first[tie.to] = false);
    ties.extend((0..points).filter(|&to| is_first[to]).map(|to| Tie { from: points, to, least: 0, weight: 0 }));
    let mut tree = Tree::longest_paths(points, ties);
    let mut steps = EFFORT / tree.ties.len().max(1);
    while steps > 0 && tree.improve() {
        steps -= 1;
    }
    tree.centre(centred, steps);
    tree.place.truncate(points);
    let least = tree.place.iter().copied().min().unwrap_or(0);
    tree.place.iter().map(|place| place - least).collect()
}

/// A spanning tree of ties that have no slack.
struct Tree {
    ties: Vec<Tie>,
    root: usize,
    place: Vec<i32>,
    /// For each point, the tie to its parent.
    up: Vec<usize>,
    /// What it costs to move each point alone by one unit.
    pull: Vec<i32>,
}

impl Tree {
    fn longest_paths(root: usize, ties: Vec<Tie>) -> Tree {
        let (mut leaving, mut waiting) = (vec![Vec::new(); root + 1], vec![0; root + 1]);
        let (mut place, mut up, mut pull) = (vec![i32::MIN; root + 1], vec![0; root + 1], vec![0; root + 1]);
        for (at, tie) in ties.iter().enumerate() {
            leaving[tie.from].push(at);
            waiting[tie.to] += 1;
            pull[tie.to] += tie.weight;
            pull[tie.from] -= tie.weight;
        }
        place[root] = 0;
        let mut ready = vec![root];
        while let Some(from) = ready.pop() {
            for &at in &leaving[from] {
                let Tie { to, least, .. } = ties[at];
                if place[from] + least > place[to] {
                    (place[to], up[to]) = (place[from] + least, at);
                }
                waiting[to] -= 1;
                if waiting[to] == 0 {
                    ready.push(to);
                }
            }
        }
        Tree { ties, root, place, up, pull }
    }

    fn parent(&self, point: usize) -> usize {
        let tie = &self.ties[self.up[point]];
        tie.from + tie.to - point
    }

    /// The points but the root, children first, and what it costs to move each with all below it.
    fn branches(&self) -> (Vec<usize>, Vec<i32>) {
        let (mut children, mut cost) = (vec![0; self.root + 1], self.pull.clone());
        (0..self.root).for_each(|point| children[self.parent(point)] += 1);
        let mut order: Vec<usize> = (0..self.root).filter(|&point| children[point] == 0).collect();
        let mut done = 0;
        while done < order.len() {
            let (point, parent) = (order[done], self.parent(order[done]));
            cost[parent] += cost[point];
            children[parent] -= 1;
            if children[parent] == 0 && parent != self.root {
                order.push(parent);
            }
            done += 1;
        }
        (order, cost)
    }

    /// The direction in which a branch can leave its parent.
    fn away(&self, top: usize) -> i32 {
        if self.ties[self.up[top]].to == top { 1 } else { -1 }
    }

    /// Moves the branch at `top` away from its parent, by its room over `divisor`. Gives the tie that bounds the room,
    /// and that tie's end in the branch.
    fn slide(&mut self, top: usize, order: &[usize], divisor: i32) -> Option<(usize, usize)> {
        let mut inside = vec![false; self.root + 1];
        for &point in order.iter().rev() {
            inside[point] = point == top || inside[self.parent(point)];
        }
        let away = self.away(top);
        let mut tightest = None;
        for (at, tie) in self.ties.iter().enumerate() {
            let (near, far) = if away > 0 { (tie.from, tie.to) } else { (tie.to, tie.from) };
            if inside[near] && !inside[far] {
                let slack = self.place[tie.to] - self.place[tie.from] - tie.least;
                if tightest.is_none_or(|(least, _, _)| slack < least) {
                    tightest = Some((slack, at, near));
                }
            }
        }
        let (slack, at, near) = tightest?;
        order.iter().filter(|&&point| inside[point]).for_each(|&point| self.place[point] += away * (slack / divisor));
        Some((at, near))
    }

    fn improve(&mut self) -> bool {
        let (order, cost) = self.branches();
        let best = order.iter().map(|&top| (cost[top] * self.away(top), top)).min().filter(|(cost, _)| *cost < 0);
        let Some((_, top)) = best else { return false };
        let Some((mut tie, mut point)) = self.slide(top, &order, 1) else { return false };
        // The branch now hangs from the new tie, so the links from there to its old top turn round.
        loop {
            let parent = self.parent(point);
            tie = std::mem::replace(&mut self.up[point], tie);
            if point == top {
                return true;
            }
            point = parent;
        }
    }

    fn centre(&mut self, centred: usize, steps: usize) {
        let (order, cost) = self.branches();
        let mut holds_one: Vec<bool> = (0..=self.root).map(|point| point < centred).collect();
        order.iter().for_each(|&point| holds_one[self.parent(point)] |= holds_one[point]);
        for &top in order.iter().rev().filter(|&&top| cost[top] == 0 && holds_one[top]).take(steps) {
            self.slide(top, &order, 2);
        }
    }
}
