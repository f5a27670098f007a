//! The crate's behaviour through its public items. One binary, so that it links once.

mod capture;
mod data;
mod folders;
mod formats;
mod pages;
mod protocol;
mod reproduce;
mod store;
mod survival;
