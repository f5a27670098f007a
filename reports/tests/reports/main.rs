//! The crate's behaviour through its public items. One binary, so that it links once.

mod data;
mod folders;
mod store;
mod survival;
