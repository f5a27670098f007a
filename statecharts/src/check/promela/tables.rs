//! The hierarchy and the ends of the transitions, as the arrays that `runtime.pml` reads.

use crate::machine::Machine;
use midfuzz_core::chart::StateKind;

/// An empty array gets one entry, since Promela has no empty ones.
fn table<T: ToString>(name: &str, entries: impl IntoIterator<Item = T>) -> String {
    let mut entries: Vec<String> = entries.into_iter().map(|entry| entry.to_string()).collect();
    entries.extend(entries.is_empty().then(|| "NONE".into()));
    let rows: Vec<String> = entries.chunks(16).map(|row| row.join(", ")).collect();
    format!("hidden short {name}[{}] = {{ {} }};\n", entries.len(), rows.join(",\n  "))
}

/// The lists end to end, and where each starts.
fn lists(name: &str, lists: impl Iterator<Item = Vec<usize>>) -> String {
    let (mut starts, mut all) = (vec![0], Vec::new());
    for list in lists {
        all.extend(list);
        starts.push(all.len());
    }
    table(&format!("{name}_at"), starts) + &table(name, all)
}

/// Where a vertex is entered by default, or what a history stands for while it is empty; and by which transition.
fn initial(machine: &Machine, vertex: usize) -> (Vec<usize>, Option<usize>) {
    if !machine.kind(vertex).is_history() {
        return machine.vertices[vertex].initial.clone();
    }
    let parent = &machine.vertices[machine.parent(vertex)];
    let own = machine.vertices[vertex]
        .exits
        .first()
        .map(|&exit| (machine.model.transitions[exit].targets.clone(), Some(exit)));
    let is_parallel = machine.kind(machine.parent(vertex)) == StateKind::Parallel;
    let parents = if is_parallel { (parent.children.clone(), None) } else { parent.initial.clone() };
    let is_sound = |(targets, _): &(Vec<usize>, _)| {
        !targets.is_empty() && targets.iter().all(|target| parent.inside.contains(target) && *target != vertex)
    };
    own.into_iter().chain([parents]).find(is_sound).unwrap_or((parent.children.iter().copied().take(1).collect(), None))
}

pub(super) fn write(machine: &Machine) -> String {
    let (top, transitions) = (machine.top(), &machine.model.transitions);
    let kind = |vertex: usize| match machine.kind(vertex) {
        StateKind::Simple | StateKind::Final => "COMPOUND",
        StateKind::Parallel => "PARALLEL",
        StateKind::History => "HISTORY",
        StateKind::DeepHistory => "DEEP_HISTORY",
        StateKind::Junction => "JUNCTION",
        _ => "POINT",
    };
    let mut kept = 0;
    let memory = (0..top).map(|state| {
        let start = kept;
        kept += if machine.kind(state).is_history() { machine.vertices[machine.parent(state)].inside.len() } else { 0 };
        start
    });
    [
        "// For each state, and last for the top: its kind, its parent, the first state after those that it holds, its\n\
         // transitions in the order to try them, and where it is entered by default.\n"
            .into(),
        table("kind", (0..=top).map(kind)),
        table("parent", (0..top).map(|state| machine.parent(state)).chain([top])),
        table("beyond", machine.vertices.iter().map(|vertex| vertex.inside.end)),
        lists("exits", machine.vertices.iter().map(|vertex| vertex.exits.clone())),
        lists("initial", (0..=top).map(|vertex| initial(machine, vertex).0)),
        table("initial_by", (0..=top).map(|vertex| initial(machine, vertex).1.map_or("NONE".into(), |it| it.to_string()))),
        "\n// For each transition: its ends, and itself with the others of its fork or join.\n".into(),
        table("source", transitions.iter().map(|it| it.source.unwrap_or(top))),
        table("is_internal", transitions.iter().map(|it| u8::from(it.internal))),
        lists("targets", transitions.iter().map(|it| it.targets.clone())),
        lists("with", machine.edges.iter().enumerate().map(|(at, edge)| [&[at], &edge.along[..]].concat())),
        "\n// What each history remembers.\n".into(),
        table("memory", memory),
        format!("bit kept[{}];\n#define KEPT(h, s) kept[memory[h] + s - parent[h] - 1]\n", kept.max(1)),
    ]
    .concat()
}
