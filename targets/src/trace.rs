//! ptrace and wait, with raw signal numbers, and all that differs between processors.

use nix::errno::Errno;
use nix::unistd::Pid;
use std::mem::{size_of, zeroed};

fn request(request: libc::c_uint, thread: Pid, address: usize, data: usize) -> Result<(), Errno> {
    // SAFETY: each caller in this file passes as `data` either a plain number or the address of a live value of the
    // type that its request reads or writes.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, thread.as_raw(), address, data) }).map(drop)
}

const OWN_EVENTS: i32 = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACEEXIT | libc::PTRACE_O_EXITKILL;

/// Traces a process and all that it starts. They are killed if the tracer ends.
pub(crate) fn seize(process: Pid) -> Result<(), Errno> {
    let follow = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
    request(libc::PTRACE_SEIZE as _, process, 0, (follow | OWN_EVENTS) as usize)
}

// A request fails only if the thread was killed meanwhile, and then its end is the next event.

pub(crate) fn resume(thread: Pid, signal: i32) {
    _ = request(libc::PTRACE_CONT as _, thread, 0, signal as usize);
}

/// Lets a thread run until it enters or leaves a system call.
pub(crate) fn resume_to_call(thread: Pid) {
    _ = request(libc::PTRACE_SYSCALL as _, thread, 0, 0);
}

/// What a stopped thread starts from now on is not traced.
pub(crate) fn leave_children(thread: Pid) {
    _ = request(libc::PTRACE_SETOPTIONS as _, thread, 0, OWN_EVENTS as usize);
}

/// Leaves a thread stopped by job control until SIGCONT.
pub(crate) fn listen(thread: Pid) {
    _ = request(libc::PTRACE_LISTEN as _, thread, 0, 0);
}

pub(crate) fn interrupt(thread: Pid) {
    _ = request(libc::PTRACE_INTERRUPT as _, thread, 0, 0);
}

pub(crate) fn detach(thread: Pid) {
    _ = request(libc::PTRACE_DETACH as _, thread, 0, 0);
}

/// The new thread of a fork, the old id of an exec, or the wait status of an exit.
pub(crate) fn event_message(thread: Pid) -> Option<i32> {
    nix::sys::ptrace::getevent(thread).ok().map(|message| message as i32)
}

/// The code of the signal that stopped a thread, and the address that faulted.
pub(crate) fn signal_info(thread: Pid) -> (i32, u64) {
    // SAFETY: the union is plain data, filled by the kernel; for a signal with no address the value is only
    // meaningless.
    nix::sys::ptrace::getsiginfo(thread).map_or((0, 0), |info| (info.si_code, unsafe { info.si_addr() } as u64))
}

/// The next event of one child or tracee, or of any, with its wait status.
pub(crate) fn wait(of: Option<Pid>, flags: i32) -> Option<(Pid, i32)> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is a live integer.
        match unsafe { libc::waitpid(of.map_or(-1, Pid::as_raw), &mut status, flags | libc::__WALL) } {
            -1 if Errno::last() == Errno::EINTR => {}
            ..=0 => return None,
            pid => return Some((Pid::from_raw(pid), status)),
        }
    }
}

/// Whose event [`wait`] would give, leaving an ended process in /proc.
pub(crate) fn peek() -> Option<Pid> {
    // SAFETY: `siginfo_t` is plain data, valid when zeroed, and waitid fills its process id or leaves it 0.
    let pid = unsafe {
        let mut info: libc::siginfo_t = zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL);
        info.si_pid()
    };
    (pid > 0).then(|| Pid::from_raw(pid))
}

/// Whether [`wait`] has yet to tell of this thread's end. Far cheaper than a look in /proc, which a fork server feels.
pub(crate) fn is_awaited(thread: Pid) -> bool {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: `siginfo_t` is plain data, valid when zeroed, and waitid only fills it.
    unsafe { libc::waitid(libc::P_PID, thread.as_raw() as libc::id_t, &mut zeroed(), flags) == 0 }
}

/// A stopped thread's registers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Registers {
    pub(crate) pc: u64,
    /// By their DWARF numbers.
    pub(crate) general: [u64; 32],
}

fn transfer(which: libc::c_uint, thread: Pid, raw: &mut libc::user_regs_struct) -> Option<()> {
    let size = size_of::<libc::user_regs_struct>();
    let mut place = libc::iovec { iov_base: std::ptr::from_mut(raw).cast(), iov_len: size };
    request(which, thread, libc::NT_PRSTATUS as usize, &raw mut place as usize).ok()?;
    // A 32-bit process has fewer.
    (place.iov_len == size).then_some(())
}

pub(crate) fn set_registers(thread: Pid, mut raw: libc::user_regs_struct) -> Option<()> {
    transfer(libc::PTRACE_SETREGSET as _, thread, &mut raw)
}

pub(crate) fn raw_registers(thread: Pid) -> Option<libc::user_regs_struct> {
    // SAFETY: the struct is all integers.
    let mut raw = unsafe { zeroed() };
    transfer(libc::PTRACE_GETREGSET as _, thread, &mut raw).map(|()| raw)
}

pub(crate) fn registers(thread: Pid) -> Option<Registers> {
    raw_registers(thread).map(|raw| cpu::registers(&raw))
}

/// Whether a thread that is ending asked for its whole process to end, as against being taken along.
pub(crate) fn called_exit(thread: Pid) -> bool {
    raw_registers(thread).is_some_and(|raw| cpu::system_call(&raw) == libc::SYS_exit_group as u64)
}

/// A trap written over an instruction of a stopped process.
pub(crate) struct Breakpoint {
    thread: Pid,
    address: u64,
    original: libc::c_long,
}

impl Breakpoint {
    pub(crate) fn set(thread: Pid, address: u64) -> Option<Breakpoint> {
        let original = nix::sys::ptrace::read(thread, address as _).ok()?;
        let mut word = original.to_ne_bytes();
        word[..cpu::TRAP.len()].copy_from_slice(cpu::TRAP);
        nix::sys::ptrace::write(thread, address as _, libc::c_long::from_ne_bytes(word)).ok()?;
        Some(Breakpoint { thread, address, original })
    }

    /// Puts the instruction back. The thread must be stopped. If it had reached the trap, it will go on from there.
    pub(crate) fn remove(self) -> bool {
        _ = nix::sys::ptrace::write(self.thread, self.address as _, self.original);
        let Some(mut raw) = raw_registers(self.thread) else { return false };
        let pc = cpu::pc(&mut raw);
        let reached = *pc == self.address + cpu::PAST_TRAP;
        *pc = self.address;
        reached && transfer(libc::PTRACE_SETREGSET as _, self.thread, &mut raw).is_some()
    }
}

#[cfg(target_arch = "x86_64")]
pub(crate) mod cpu {
    use libc::user_regs_struct as Raw;

    pub(crate) const SP: usize = 7;
    pub(crate) const FP: usize = 6;
    /// The register that holds the return address on entry to a function, if it is not on the stack.
    pub(crate) const LINK: Option<usize> = None;
    pub(crate) const ADDRESS_BITS: u64 = u64::MAX;
    /// `mov $15, %rax; syscall`: the code to which a signal handler returns.
    pub(crate) const SIGNAL_RETURN: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
    pub(super) const TRAP: &[u8] = &[0xcc];
    pub(super) const PAST_TRAP: u64 = 1;

    pub(super) fn registers(r: &Raw) -> super::Registers {
        let mut general = [0; 32];
        general[..8].copy_from_slice(&[r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp]);
        general[8..16].copy_from_slice(&[r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15]);
        super::Registers { pc: r.rip, general }
    }

    pub(super) fn pc(raw: &mut Raw) -> &mut u64 {
        &mut raw.rip
    }

    pub(super) fn system_call(raw: &Raw) -> u64 {
        raw.orig_rax
    }

    /// For a thread whose wait was interrupted: the registers with which it makes that call anew.
    pub(crate) fn before_wait(raw: Raw) -> Option<Raw> {
        // EINTR, and the kernel's own codes for a call that it would restart.
        let was_waiting = (raw.orig_rax as i64) >= 0 && [-4, -512, -513, -514, -516].contains(&(raw.rax as i64));
        was_waiting.then(|| Raw { rip: raw.rip - 2, rax: raw.orig_rax, orig_rax: u64::MAX, ..raw })
    }

    /// For a thread that is about to make a system call: the registers with which it is `clone`.
    pub(crate) fn cloning(raw: Raw, flags: u64) -> Raw {
        Raw { rax: libc::SYS_clone as u64, rdi: flags, rsi: 0, rdx: 0, r10: 0, r8: 0, ..raw }
    }
}

#[cfg(target_arch = "aarch64")]
pub(crate) mod cpu {
    use libc::user_regs_struct as Raw;

    pub(crate) const SP: usize = 31;
    pub(crate) const FP: usize = 29;
    pub(crate) const LINK: Option<usize> = Some(30);
    /// The bits above hold a pointer authentication code.
    pub(crate) const ADDRESS_BITS: u64 = (1 << 48) - 1;
    /// `mov x8, #139; svc #0`.
    pub(crate) const SIGNAL_RETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4];
    pub(super) const TRAP: &[u8] = &[0, 0, 0x20, 0xd4];
    pub(super) const PAST_TRAP: u64 = 0;

    pub(super) fn registers(raw: &Raw) -> super::Registers {
        let mut general = [raw.sp; 32];
        general[..31].copy_from_slice(&raw.regs);
        super::Registers { pc: raw.pc, general }
    }

    pub(super) fn pc(raw: &mut Raw) -> &mut u64 {
        &mut raw.pc
    }

    pub(super) fn system_call(raw: &Raw) -> u64 {
        raw.regs[8]
    }

    /// A call's result takes the place of its first argument, so it cannot be made anew.
    pub(crate) fn before_wait(_: Raw) -> Option<Raw> {
        None
    }

    pub(crate) fn cloning(mut raw: Raw, flags: u64) -> Raw {
        raw.regs[..5].copy_from_slice(&[flags, 0, 0, 0, 0]);
        raw.regs[8] = libc::SYS_clone as u64;
        raw
    }
}
