//! The `midfuzz` command.

/// A case makes hundreds of small allocations, and these took a quarter of its time with the C library's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    midfuzz::Builder::new().main()
}
