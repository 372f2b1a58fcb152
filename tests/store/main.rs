//! The tests that need to be inside the process: the fault simulation, budgets of store calls, and properties.
//! All that can be seen from outside is tested in `tests/suite`.

mod budgets;
mod contention;
mod fence;
mod guard;
mod properties;
mod simulation;
mod validation;
mod world;

/// A long simulation is mostly small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
