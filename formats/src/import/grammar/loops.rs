//! Rules that lead back to themselves: lists that are written so, rules that never end, and an order for the rest.

use super::library::Rule;
use super::term::Term;

/// Rewrites each rule that starts or ends with itself as a repeat. It matches the same text, but a long list is no
/// longer a deep tree, and test logic can add, drop and move its items.
pub(super) fn flatten(rules: &mut Vec<(Rule, Term)>) {
    for id in 0..rules.len() {
        let own = Term::Rule(id);
        if !rules[id].1.rules().any(|used| used == id) {
            continue;
        }
        let (mut before, mut middle, mut after) = (Vec::new(), Vec::new(), Vec::new());
        for mut parts in rules[id].1.clone().into_branches().into_iter().map(Term::into_parts) {
            match &parts[..] {
                [only] if *only == own => {}
                [first, ..] if *first == own => after.push(parts.split_off(1)),
                _ => middle.push(parts),
            }
        }
        // With something after it, `x A` would hold that too: the rule is left to nest there.
        if after.is_empty() {
            before = middle.extract_if(.., |parts| parts.last() == Some(&own)).collect();
            before.iter_mut().for_each(|parts| _ = parts.pop());
        }
        if middle.is_empty() {
            continue;
        }
        // `x [y A]` is `x *(y x)`.
        if let ([parts], [], []) = (&mut middle[..], &before[..], &after[..])
            && let [item @ .., Term::Repeat(rest, 0, Some(1))] = &parts[..]
            && let [joint @ .., last] = &rest.clone().into_parts()[..]
            && *last == own
        {
            after.push([joint, item].concat());
            parts.pop();
        }
        let any = |branches: Vec<Vec<Term>>| Term::either(branches.into_iter().map(Term::sequence));
        let mut middle = any(middle);
        // `A + A` says nothing of which `+` comes first, so each takes one operand.
        if after.iter().any(|parts| parts.last() == Some(&own)) {
            if !matches!(middle, Term::Rule(_)) {
                let mut operand = rules[id].0.clone();
                operand.name += "-operand";
                rules.push((operand, std::mem::replace(&mut middle, Term::Rule(0))));
                middle = Term::Rule(rules.len() - 1);
            }
            after
                .iter_mut()
                .filter_map(|parts| parts.last_mut())
                .filter(|it| **it == own)
                .for_each(|it| *it = middle.clone());
        }
        let many = |branches: Vec<Vec<Term>>| (!branches.is_empty()).then(|| any(branches).repeated(0, None));
        rules[id].1 = Term::sequence([many(before), Some(middle), many(after)].into_iter().flatten());
    }
}

/// Each rule after those that it uses, but for those that lead back to it.
pub(super) fn order(rules: &[(Rule, Term)]) -> Vec<usize> {
    let (mut order, mut seen) = (Vec::new(), vec![false; rules.len()]);
    let mut ahead: Vec<(usize, bool)> = (0..rules.len()).rev().map(|rule| (rule, false)).collect();
    while let Some((rule, is_done)) = ahead.pop() {
        if is_done {
            order.push(rule);
        } else if !std::mem::replace(&mut seen[rule], true) {
            ahead.push((rule, true));
            ahead.extend(rules[rule].1.rules().map(|used| (used, false)));
        }
    }
    order
}

/// A rule of which no text is an instance, or whose shortest instance nests too deep for a tree.
pub(super) fn endless(rules: &[(Rule, Term)], order: &[usize]) -> Option<usize> {
    fn ends(term: &Term, known: &[bool]) -> bool {
        match term {
            Term::Rule(rule) => known[*rule],
            Term::Either(branches) => branches.iter().any(|branch| ends(branch, known)),
            Term::Repeat(_, 0, _) => true,
            other => other.children().iter().all(|part| ends(part, known)),
        }
    }
    let mut known = vec![false; rules.len()];
    for _ in 0..200 {
        let mut changed = false;
        for &rule in order {
            if !known[rule] && ends(&rules[rule].1, &known) {
                (known[rule], changed) = (true, true);
            }
        }
        if !changed {
            break;
        }
    }
    order.iter().copied().find(|&rule| !known[rule])
}
