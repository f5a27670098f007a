//! The formats crate as its users see it.

mod building;
mod builtin;
mod deriving;
mod loading;
mod parsing;
mod properties;
mod support;
mod traffic;
