//! Process isolation and supervision for midfuzz.
