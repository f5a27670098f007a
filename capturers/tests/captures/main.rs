//! The capture reader, on captures that the tests build.

mod files;
mod selecting;
mod streams;
mod support;
