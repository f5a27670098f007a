//! Finding the few items of a list that a failure needs, in few trials.

use midfuzz_core::case::Case;

/// The cases, in their order, that it takes to fail. `cases` must fail as they are.
///
/// `fails` says whether a list still fails in the same way on a fresh target, or gives `None` once the budget is
/// spent; the result is then the shortest list seen to fail. It is never asked about an empty list.
pub fn reduce(cases: Vec<Case>, fails: &mut dyn FnMut(&[Case]) -> Option<bool>) -> Vec<Case> {
    needed(cases, &mut |cases| if cases.is_empty() { Some(false) } else { fails(cases) })
}

/// Delta debugging by bisection: it finds the first item that is needed, then the next, at about log2(n) trials each.
pub(crate) fn needed<T: Clone>(mut items: Vec<T>, fails: &mut dyn FnMut(&[T]) -> Option<bool>) -> Vec<T> {
    search(&mut items, fails);
    items
}

/// `items` fail at every moment.
fn search<T: Clone>(items: &mut Vec<T>, fails: &mut dyn FnMut(&[T]) -> Option<bool>) -> Option<()> {
    let (mut settled, mut idle) = (0, 0);
    while settled < items.len() {
        // Leaving out this many items after the settled ones is known to pass.
        let mut too_many = items.len() - settled + 1;
        let before = items.len();
        for trial in 0.. {
            let count = match trial {
                _ if too_many <= 1 => break,
                // Where item after item is needed, the next one likely is too.
                0 if idle >= 2 => 1,
                // The likeliest answers: none of the rest, or only the last.
                0 | 1 => too_many - 1,
                _ => too_many / 2,
            };
            let shorter = [&items[..settled], &items[settled + count..]].concat();
            if fails(&shorter)? {
                (*items, too_many) = (shorter, too_many - count);
            } else {
                too_many = count;
            }
        }
        idle = if items.len() == before { idle + 1 } else { 0 };
        settled += 1;
    }
    Some(())
}
