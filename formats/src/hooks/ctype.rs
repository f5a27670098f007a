//! A C type as the compiler laid it out, with no typedefs or qualifiers.

use std::rc::Rc;

#[derive(Debug)]
pub(super) struct Type {
    /// In bytes. 0 for `void`, a flexible array, and a struct that is only declared, as a C++ library's classes are.
    pub(super) size: usize,
    pub(super) form: Form,
}

#[derive(Debug)]
pub(super) enum Form {
    /// `named` holds the values of an enum.
    Int {
        signed: bool,
        named: Vec<(String, i128)>,
    },
    /// Plain `char`, of which strings are made.
    Char {
        signed: bool,
    },
    Bool,
    Float,
    /// A number that MFDL has no field for, such as `long double`; or `void`.
    Opaque,
    /// What it points at is known for one level, if it is data of a complete type.
    Pointer(Option<Rc<Type>>),
    Array {
        item: Rc<Type>,
        count: usize,
    },
    /// In the order of their offsets. The members of anonymous structs and of base classes stand here directly.
    Struct(Vec<Member>),
    Union(Vec<Member>),
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub(super) name: String,
    /// The name is made up, and C reaches the members inside as if they stood here.
    pub(super) anonymous: bool,
    /// Private or protected: the class has invariants that only its own code knows.
    pub(super) hidden: bool,
    /// In bits.
    pub(super) offset: usize,
    /// The width of a bit field.
    pub(super) bits: Option<usize>,
    pub(super) of: Rc<Type>,
}

impl Type {
    pub(super) fn members(&self) -> &[Member] {
        match &self.form {
            Form::Struct(members) | Form::Union(members) => members,
            Form::Array { item, .. } => item.members(),
            _ => &[],
        }
    }

    /// The type of the innermost items, for an array.
    pub(super) fn innermost(&self) -> &Type {
        if let Form::Array { item, .. } = &self.form { item.innermost() } else { self }
    }

    pub(super) fn is_integer(&self) -> bool {
        matches!(self.form, Form::Int { .. } | Form::Char { .. } | Form::Bool)
    }

    pub(super) fn holds_pointers(&self) -> bool {
        matches!(self.innermost().form, Form::Pointer(_)) || self.members().iter().any(|it| it.of.holds_pointers())
    }

    /// The members on the way to `name`, through anonymous ones.
    pub(super) fn find(&self, name: &str) -> Option<Vec<&Member>> {
        let mut anonymous = self.members().iter().filter(|member| member.anonymous);
        let inside = anonymous.find_map(|member| Some([vec![member], member.of.find(name)?].concat()));
        let named = || self.members().iter().find(|member| member.name == name).map(|member| vec![member]);
        inside.or_else(named)
    }
}

/// A name as MFDL allows it.
pub(super) fn word(name: &str) -> String {
    let word: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if word.starts_with(|c: char| !c.is_ascii_digit()) { word } else { format!("_{word}") }
}

/// `name`, or the first of `name_2`, `name_3` and so on that is not taken.
pub(super) fn unused(name: &str, taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|nth| format!("{name}_{nth}"));
    std::iter::once(name.to_owned()).chain(numbered).find(|name| !taken(name)).unwrap_or_default()
}
