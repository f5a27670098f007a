//! A directed graph that is built breadth first from node 0, and the searches on it. Nodes are numbered as they are
//! found, so a lower number is never further from the start.

use std::collections::{HashMap, VecDeque};
use std::hash::RandomState;

/// Values that are numbered as they are added.
pub(super) type Numbered<T> = indexmap::IndexSet<T, RandomState>;

const EDGES_PER_NODE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Edge {
    pub label: u32,
    pub to: u32,
}

pub(super) struct Graph {
    edges: Vec<Edge>,
    /// Where the edges of each expanded node end.
    ends: Vec<u32>,
    /// For each node, the edge by which it was found, turned round.
    found_by: Vec<Edge>,
}

impl Graph {
    pub(super) fn new() -> Graph {
        Graph { edges: Vec::new(), ends: Vec::new(), found_by: vec![Edge { label: 0, to: 0 }] }
    }

    /// The nodes that have been found.
    pub(super) fn len(&self) -> u32 {
        self.found_by.len() as u32
    }

    /// The nodes whose edges are known, which are the first so many.
    pub(super) fn expanded(&self) -> u32 {
        self.ends.len() as u32
    }

    pub(super) fn is_whole(&self) -> bool {
        self.expanded() == self.len()
    }

    /// Whether it has more nodes than `limit`, or more edges than [`EDGES_PER_NODE`] for each of those.
    pub(super) fn is_past(&self, limit: u32) -> bool {
        self.len() > limit || self.edges.len() > (limit as usize * EDGES_PER_NODE).clamp(1 << 20, 1 << 31)
    }

    pub(super) fn edge_count(&self) -> usize {
        self.edges.len()
    }

    /// Adds an edge to the first node that is not expanded. A new node must have the next number.
    pub(super) fn add(&mut self, edge: Edge) {
        if edge.to == self.len() {
            self.found_by.push(Edge { label: edge.label, to: self.expanded() });
        }
        self.edges.push(edge);
    }

    /// The first node that was not expanded has all its edges.
    pub(super) fn close(&mut self) {
        self.ends.push(self.edges.len() as u32);
    }

    pub(super) fn edges(&self, node: u32) -> &[Edge] {
        let node = node as usize;
        let Some(&end) = self.ends.get(node) else { return &[] };
        &self.edges[if node == 0 { 0 } else { self.ends[node - 1] as usize }..end as usize]
    }

    /// A shortest path from the start.
    pub(super) fn path_to(&self, mut node: u32) -> Vec<Edge> {
        let mut path = Vec::new();
        while node != 0 {
            let back = self.found_by[node as usize];
            path.push(Edge { label: back.label, to: node });
            node = back.to;
        }
        path.reverse();
        path
    }

    /// A shortest path from `from`, along edges that are `allowed`, whose last edge is a `goal`.
    pub(super) fn path(
        &self,
        from: u32,
        allowed: impl Fn(Edge) -> bool,
        goal: impl Fn(Edge) -> bool,
    ) -> Option<Vec<Edge>> {
        let (mut came, mut queue) = (HashMap::new(), VecDeque::from([from]));
        while let Some(mut node) = queue.pop_front() {
            for &edge in self.edges(node).iter().filter(|&&edge| allowed(edge)) {
                if goal(edge) {
                    let mut path = vec![edge];
                    while let Some(&(before, edge)) = came.get(&node) {
                        path.push(edge);
                        node = before;
                    }
                    path.reverse();
                    return Some(path);
                }
                if edge.to != from && !came.contains_key(&edge.to) {
                    came.insert(edge.to, (node, edge));
                    queue.push_back(edge.to);
                }
            }
        }
        None
    }

    /// The strongly connected component of each node, and how many there are. No edge leads to a higher component.
    pub(super) fn components(&self) -> (Vec<u32>, usize) {
        const NONE: u32 = u32::MAX;
        let nodes = self.len() as usize;
        let (mut component, mut entered) = (vec![NONE; nodes], vec![NONE; nodes]);
        let (mut count, mut time) = (0, 1);
        // Tarjan's walk. Each call has its node, its next edge, and the earliest open node that it reaches.
        let (mut calls, mut open) = (vec![(0u32, 0u32, 0u32)], vec![0u32]);
        entered[0] = 0;
        while let Some((node, next, low)) = calls.last_mut() {
            if let Some(&Edge { to, .. }) = self.edges(*node).get(*next as usize) {
                *next += 1;
                if entered[to as usize] == NONE {
                    entered[to as usize] = time;
                    calls.push((to, 0, time));
                    open.push(to);
                    time += 1;
                } else if component[to as usize] == NONE {
                    *low = entered[to as usize].min(*low);
                }
                continue;
            }
            let (node, low) = (*node, *low);
            calls.pop();
            if low == entered[node as usize] {
                while let Some(member) = open.pop() {
                    component[member as usize] = count;
                    if member == node {
                        break;
                    }
                }
                count += 1;
            } else if let Some(caller) = calls.last_mut() {
                caller.2 = caller.2.min(low);
            }
        }
        (component, count as usize)
    }
}
