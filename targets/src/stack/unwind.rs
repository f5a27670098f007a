//! Walking a stopped thread's stack by the `.eh_frame` tables, which stripped binaries keep, or else by frame pointers.

use super::Site;
use super::module::{Module, Modules, Rule, bare_site};
use crate::procfs::{self, Mapping};
use crate::trace::{self, Registers, cpu};
use gimli::{CfaRule, EvaluationResult, RegisterRule, UnwindContext, UnwindExpression};
use nix::unistd::Pid;
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

/// Enough to see each function of a long cycle of recursion several times.
const DEPTH: usize = 200;
const PAGE: u64 = 4096;

/// Why the walk ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum End {
    /// At the thread's first function.
    Root,
    /// At the kernel's frame for a signal: the thread is in a handler.
    Handler,
    /// The last frame's return address has been overwritten.
    Smashed,
    #[default]
    Unknown,
}

#[derive(Clone)]
pub(crate) struct Call {
    /// In the process: the next instruction to run in this frame.
    pub(crate) pc: u64,
    path: Rc<str>,
    module: Option<Rc<Module>>,
    /// In the module's file: within the instruction that faulted or called.
    address: u64,
}

impl Call {
    pub(crate) fn sites(&self) -> Vec<Site> {
        self.module
            .as_ref()
            .map_or_else(|| vec![bare_site(&self.path, self.address)], |module| module.sites(self.address))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Stack {
    /// Innermost first.
    pub(crate) calls: Vec<Call>,
    pub(crate) end: End,
    /// The addresses just beyond the stack's room, if the stack pointer is among or beside them.
    pub(crate) guard: std::ops::Range<u64>,
    /// The first register, in which `memcpy` and its kin keep their destination, if it points into a caller's frame;
    /// and the index of that call.
    destination: Option<(u64, usize)>,
}

impl Stack {
    /// The thread must be in a ptrace stop. Empty if it cannot be read.
    pub(crate) fn of(thread: Pid, modules: &mut Modules) -> Stack {
        let (Some(registers), Ok(memory)) = (trace::registers(thread), File::open(format!("/proc/{thread}/mem")))
        else {
            return Stack::default();
        };
        let (pages, loaded, context) = Default::default();
        Walker { memory, mappings: procfs::mappings(thread), pages, loaded, context, modules }.walk(registers)
    }

    /// If a fault at `address` was a library's copy running off the top of the stack, the frames as far as the
    /// one whose
    /// buffer it was. Such a copy writes in any order, so the return addresses may not show it yet.
    pub(crate) fn overrun(&self, address: u64) -> Option<Vec<Site>> {
        let (destination, holder) = self.destination?;
        let is_beyond = address.checked_sub(destination).is_some_and(|distance| distance < 1 << 32);
        let in_library = !self.calls.first()?.sites().last()?.is_own();
        (is_beyond && in_library).then(|| self.calls[..=holder].iter().flat_map(Call::sites).collect())
    }

    pub(crate) fn sites(&self) -> Vec<Site> {
        self.calls.iter().flat_map(Call::sites).collect()
    }
}

struct Walker<'a> {
    memory: File,
    mappings: Vec<Mapping>,
    pages: HashMap<u64, Option<Vec<u8>>>,
    /// By index into `mappings`.
    loaded: HashMap<usize, (Rc<str>, Option<Rc<Module>>)>,
    context: UnwindContext<usize>,
    modules: &'a mut Modules,
}

impl Walker<'_> {
    fn walk(mut self, mut registers: Registers) -> Stack {
        let mut stack = Stack { guard: self.guard(registers.general[cpu::SP]), ..Stack::default() };
        let (mut returned_to, destination) = (false, registers.general[0]);
        if self.call(registers.pc, false).is_none() {
            // A return to a bad address leaves that address just above the stack pointer; a call leaves the way back.
            let sp = registers.general[cpu::SP];
            let (popped, way_back) = match cpu::LINK {
                Some(link) => (Some(registers.general[link]), Some(registers.general[link])),
                None => (self.word(sp.wrapping_sub(8)), self.word(sp)),
            };
            let way_back = way_back.unwrap_or(0) & cpu::ADDRESS_BITS;
            if popped == Some(registers.pc) && self.call(way_back, true).is_none() {
                return Stack { calls: self.just_returned(sp).into_iter().collect(), end: End::Smashed, ..stack };
            }
            registers.pc = way_back;
            registers.general[cpu::SP] = sp.wrapping_add(if cpu::LINK.is_none() { 8 } else { 0 });
            returned_to = true;
        }
        while stack.calls.len() < DEPTH {
            let Some(call) = self.call(registers.pc, returned_to) else { break };
            let rule = self.rule(&call);
            let caller = match &rule {
                Some((module, rule)) => self.apply(module, rule, &registers),
                None => self.follow_frame_pointer(&registers),
            };
            if caller.is_some_and(|caller| (registers.general[cpu::SP]..caller.general[cpu::SP]).contains(&destination))
            {
                stack.destination.get_or_insert((destination, stack.calls.len()));
            }
            stack.calls.push(call);
            let is_root = |rule: &Rule| match rule.row.register(rule.return_address) {
                None => cpu::LINK.is_none(),
                Some(saved) => saved == RegisterRule::Undefined,
            };
            stack.end = match caller {
                _ if rule.as_ref().is_some_and(|(_, rule)| is_root(rule)) => End::Root,
                Some(caller) if self.is_signal_return(caller.pc) => End::Handler,
                Some(caller) if self.call(caller.pc, true).is_some() => {
                    (registers, returned_to) = (caller, true);
                    continue;
                }
                // Only the tables say for certain where a return address should be.
                _ if rule.is_some() => End::Smashed,
                _ => End::Unknown,
            };
            break;
        }
        stack
    }

    fn guard(&self, sp: u64) -> std::ops::Range<u64> {
        let room = self.mappings.iter().find(|mapping| mapping.writable && sp < mapping.range.end);
        match room.map(|mapping| mapping.range.start) {
            Some(floor) if sp < floor + 16 * PAGE => sp.min(floor).saturating_sub(16 * PAGE)..floor,
            _ => 0..0,
        }
    }

    /// The function that has just returned, leaving the stack pointer at `sp`. Its last call left a return address
    /// below its frame.
    fn just_returned(&mut self, sp: u64) -> Option<Call> {
        (2..16 * PAGE / 8).map_while(|words| sp.checked_sub(words * 8)).find_map(|slot| {
            let pc = self.word(slot)? & cpu::ADDRESS_BITS;
            let call = self.call(pc, true)?;
            let CfaRule::RegisterAndOffset { register, offset } = *self.rule(&call)?.1.row.cfa() else { return None };
            let fits = usize::from(register.0) != cpu::SP || (slot + 8).wrapping_add_signed(offset) == sp;
            (fits && call.sites().last()?.is_own()).then_some(call)
        })
    }

    /// `None` unless `pc` is in code.
    fn call(&mut self, pc: u64, returned_to: bool) -> Option<Call> {
        let within = pc.checked_sub(returned_to.into())?;
        let index = self.mappings.partition_point(|mapping| mapping.range.end <= within);
        let mapping =
            self.mappings.get(index).filter(|mapping| mapping.executable && mapping.range.contains(&within))?;
        let (path, module) = self.loaded.entry(index).or_insert_with(|| match mapping.path.as_str() {
            "" => ("[generated code]".into(), None),
            path => (path.into(), self.modules.get(path)),
        });
        // Generated code is at a new place each time.
        let offset = if mapping.path.is_empty() { 0 } else { within - mapping.range.start + mapping.offset };
        let address = module.as_ref().and_then(|module| module.address_of(offset)).unwrap_or(offset);
        Some(Call { pc, path: path.clone(), module: module.clone(), address })
    }

    fn rule(&mut self, call: &Call) -> Option<(Rc<Module>, Rule)> {
        let module = call.module.clone()?;
        module.rule(call.address, &mut self.context).map(|rule| (module, rule))
    }

    fn apply(&mut self, module: &Module, rule: &Rule, now: &Registers) -> Option<Registers> {
        let value = |register: gimli::Register| now.general.get(usize::from(register.0)).copied();
        let frame = match rule.row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => value(*register)?.wrapping_add_signed(*offset),
            CfaRule::Expression(expression) => self.evaluate(module, rule, expression, now, None)?,
        };
        let mut caller = *now;
        caller.general[cpu::SP] = frame;
        for (register, saved) in rule.row.registers() {
            let restored = match saved {
                RegisterRule::Offset(offset) => self.word(frame.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(frame.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => value(*other),
                RegisterRule::Expression(at) => {
                    self.evaluate(module, rule, at, now, Some(frame)).and_then(|at| self.word(at))
                }
                RegisterRule::ValExpression(sum) => self.evaluate(module, rule, sum, now, Some(frame)),
                _ => continue,
            };
            if let Some(slot) = caller.general.get_mut(usize::from(register.0)) {
                *slot = restored.unwrap_or(0);
            }
        }
        caller.pc = caller.general.get(usize::from(rule.return_address.0))? & cpu::ADDRESS_BITS;
        Some(caller)
    }

    fn evaluate(
        &mut self,
        module: &Module,
        rule: &Rule,
        expression: &UnwindExpression<usize>,
        now: &Registers,
        frame: Option<u64>,
    ) -> Option<u64> {
        let mut evaluation = expression.get(&module.eh_frame).ok()?.evaluation(rule.encoding);
        evaluation.set_max_iterations(100);
        frame.inspect(|&frame| evaluation.set_initial_value(frame));
        let mut step = evaluation.evaluate();
        loop {
            step = match step.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(gimli::Value::Generic(self.word(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    let is_pc = cpu::LINK.is_none() && register == rule.return_address;
                    let value = if is_pc { now.pc } else { *now.general.get(usize::from(register.0))? };
                    evaluation.resume_with_register(gimli::Value::Generic(value))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            gimli::Location::Address { address } => Some(address),
            _ => None,
        }
    }

    fn follow_frame_pointer(&mut self, now: &Registers) -> Option<Registers> {
        let frame = Some(now.general[cpu::FP]).filter(|&frame| frame >= now.general[cpu::SP])?;
        let mut caller = *now;
        caller.general[cpu::FP] = self.word(frame)?;
        caller.pc = self.word(frame + 8)? & cpu::ADDRESS_BITS;
        caller.general[cpu::SP] = frame + 16;
        Some(caller)
    }

    fn is_signal_return(&mut self, pc: u64) -> bool {
        (0..)
            .zip(cpu::SIGNAL_RETURN)
            .all(|(at, &byte)| self.word(pc.wrapping_add(at)).is_some_and(|word| word as u8 == byte))
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        let page = self.pages.entry(address & !(PAGE - 1)).or_insert_with_key(|&start| {
            // With the start of the next page, for a word that straddles the two.
            let mut page = vec![0; PAGE as usize + 8];
            self.memory.read_at(&mut page, start).ok().filter(|&length| length > 0).map(|_| page)
        });
        Some(u64::from_le_bytes(*page.as_ref()?[(address % PAGE) as usize..].first_chunk()?))
    }
}
