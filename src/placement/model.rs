//! The names of GPU models, and which of them a pod accepts.

use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use itertools::Itertools;

/// A card's model, or a name for some.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{}", _0.text)]
pub struct Model(Arc<Name>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    text: Box<str>,
    /// In lower case. Split once, because a search compares them for every card.
    words: Box<[String]>,
}

impl From<&str> for Model {
    fn from(text: &str) -> Self {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        Self(Arc::new(Name { text: text.into(), words: words.map(str::to_ascii_lowercase).collect() }))
    }
}

impl Deref for Model {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0.text
    }
}

impl Hash for Model {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.text.hash(state);
    }
}

/// The GPU models a pod accepts. Empty accepts all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Models(Arc<[Model]>);

impl Models {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names = names.into_iter().map(str::trim).filter(|name| !name.is_empty());
        Self(names.sorted().dedup().map(Model::from).collect())
    }

    pub fn is_any(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(Deref::deref)
    }

    /// A name matches when each of its words is a whole word of the model, in any letter case:
    /// `A100` and `a100-80gb` match "NVIDIA A100-SXM4-80GB", and `A10` does not.
    pub fn accept(&self, Model(model): &Model) -> bool {
        let matches = |words: &[String]| !words.is_empty() && words.iter().all(|word| model.words.contains(word));
        self.is_any() || self.0.iter().any(|Model(name)| matches(&name.words))
    }
}

impl fmt::Display for Models {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_any() { f.write_str("GPU") } else { self.names().format("/").fmt(f) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_name_matches_whole_words_in_any_case() {
        let accepts = |name| Models::new([name]).accept(&"NVIDIA A100-SXM4-80GB".into());
        assert!(["A100", "a100-80gb", "NVIDIA-A100-SXM4-80GB"].into_iter().all(accepts));
        assert!(!["A10", "A100-40GB", "-"].into_iter().any(accepts));
    }
}
