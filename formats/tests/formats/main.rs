//! The formats crate as its users see it.

mod asn1;
mod ber;
mod binary;
mod binary_rules;
mod building;
mod builtin;
mod commands;
mod deriving;
mod documents;
mod generating;
mod grammars;
mod inferring;
mod kaitai;
mod languages;
mod loading;
mod notations;
mod parsing;
mod properties;
mod resuming;
mod schemas;
mod support;
mod talk;
mod texts;
mod traffic;
mod web;
