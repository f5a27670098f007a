//! How a built-in algorithm is written: as one function that offers its cases in groups. Run once, the function
//! counts them; run with an index, it steps over whole groups and makes that one case.

use midfuzz_core::algorithm::{Algorithm, Site};
use midfuzz_core::case::{Change, Edit};

#[derive(Clone, Copy)]
pub(crate) struct Builtin {
    pub(crate) name: &'static str,
    pub(crate) version: u32,
    pub(crate) summary: &'static str,
    pub(crate) cwes: &'static [u32],
    pub(crate) offer: fn(&Site, &mut Offer) -> Option<()>,
}

/// Each method gives `None` once the wanted case is made, so that `?` ends the algorithm there.
pub(crate) struct Offer<'a> {
    site: &'a Site<'a>,
    wanted: u64,
    passed: u64,
    made: Vec<Edit>,
}

impl Offer<'_> {
    /// `count` cases of any number of edits.
    pub(crate) fn stacks(&mut self, count: usize, make: impl FnOnce(usize) -> Option<Vec<Edit>>) -> Option<()> {
        let index = self.wanted - self.passed;
        if index >= count as u64 {
            self.passed += count as u64;
            return Some(());
        }
        self.made = make(index as usize).unwrap_or_default();
        None
    }

    /// `count` cases of one change to the site.
    pub(crate) fn each(&mut self, count: usize, make: impl FnOnce(usize) -> Option<Change>) -> Option<()> {
        let site = self.site;
        self.stacks(count, |index| Some(vec![site.edit(make(index)?)]))
    }

    pub(crate) fn one(&mut self, make: impl FnOnce() -> Option<Change>) -> Option<()> {
        self.each(1, |_| make())
    }

    pub(crate) fn list<T>(&mut self, items: &[T], make: impl FnOnce(&T) -> Option<Change>) -> Option<()> {
        self.each(items.len(), |index| make(&items[index]))
    }

    /// Every pair. All of `inner` meet the first of `outer` before any meets the second.
    pub(crate) fn grid<A, B>(
        &mut self,
        outer: &[A],
        inner: &[B],
        make: impl FnOnce(&A, &B) -> Option<Change>,
    ) -> Option<()> {
        self.each(outer.len() * inner.len(), |index| make(&outer[index / inner.len()], &inner[index % inner.len()]))
    }
}

impl Builtin {
    fn run<'a>(&self, site: &'a Site, wanted: u64) -> Offer<'a> {
        let mut offer = Offer { site, wanted, passed: 0, made: Vec::new() };
        (self.offer)(site, &mut offer);
        offer
    }
}

impl Algorithm for Builtin {
    fn name(&self) -> &str {
        self.name
    }

    fn version(&self) -> u32 {
        self.version
    }

    fn summary(&self) -> &str {
        self.summary
    }

    fn cwes(&self) -> &[u32] {
        self.cwes
    }

    fn count(&self, site: &Site) -> u64 {
        self.run(site, u64::MAX).passed
    }

    fn edits(&self, site: &Site, index: u64) -> Vec<Edit> {
        self.run(site, index).made
    }
}
