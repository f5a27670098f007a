//! The formats crate as its users see it.

mod building;
mod builtin;
mod commands;
mod deriving;
mod documents;
mod loading;
mod parsing;
mod properties;
mod support;
mod talk;
mod traffic;
mod web;
