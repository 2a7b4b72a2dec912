//! The file that declares the cards of a node without NVML.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};

use crate::api::{Gpu, Memory, yaml};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the inventory {0}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("{0}: {1}")]
    Invalid(PathBuf, yaml::Error),
}

pub fn read(path: &Path) -> Result<Vec<Gpu>, Error> {
    let text = fs::read_to_string(path).map_err(|error| Error::Unreadable(path.into(), error))?;
    parse(&text).map_err(|error| Error::Invalid(path.into(), error))
}

fn parse(text: &str) -> Result<Vec<Gpu>, yaml::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "`gpus:` and a list of cards")]
    struct Inventory {
        #[serde(deserialize_with = "cards")]
        gpus: Vec<Gpu>,
    }
    yaml::from_str(text).map(|Inventory { gpus }| gpus)
}

/// A [`Gpu`] that refuses unknown fields, as the API server would: a mistyped `healthy` must not
/// offer a broken card.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Declared {
    uuid: String,
    model: String,
    memory: Memory,
    healthy: Option<bool>,
    fault: Option<String>,
    #[serde(default)]
    mig: bool,
    link_group: Option<u16>,
}

impl Declared {
    fn check(self, earlier: &[Gpu]) -> Result<Gpu, String> {
        let Self { uuid, model, memory, healthy, fault, mig, link_group } = self;
        let names_one_card = uuid.starts_with(|c: char| c.is_ascii_alphanumeric())
            && uuid.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
            && !["all", "none", "void"].contains(&uuid.as_str());
        if !names_one_card {
            return Err(format!("uuid {uuid:?} does not name one card as `nvidia-smi -L` does"));
        }
        if earlier.iter().any(|gpu| gpu.uuid.eq_ignore_ascii_case(&uuid)) {
            return Err(format!("uuid {uuid} is listed twice"));
        }
        if model.trim().is_empty() {
            return Err("model is empty".into());
        }
        let healthy = healthy.unwrap_or(fault.is_none());
        Ok(Gpu { uuid, model, memory, healthy, fault, unverified: false, mig, link_group: link_group.map(u32::from) })
    }
}

/// Checks each card while the parser is still at it, which is what puts its line in the error.
fn cards<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Gpu>, D::Error> {
    deserializer.deserialize_any(List)
}

struct List;

impl<'de> Visitor<'de> for List {
    type Value = Vec<Gpu>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of cards")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<Gpu>, A::Error> {
        let mut gpus = Vec::new();
        while let Some(gpu) = list.next_element_seed(CardAfter(&gpus))? {
            gpus.push(gpu);
        }
        Ok(gpus)
    }
}

struct CardAfter<'a>(&'a [Gpu]);

impl<'de> DeserializeSeed<'de> for CardAfter<'_> {
    type Value = Gpu;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Gpu, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for CardAfter<'_> {
    type Value = Gpu;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a card with uuid, model and memory")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Gpu, A::Error> {
        Declared::deserialize(MapAccessDeserializer::new(fields))?.check(self.0).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "gpus:\n- {uuid: GPU-0, model: T4, memory: 15Gi}\n";

    #[test]
    fn a_bad_card_is_refused_with_its_line_and_the_cause() {
        for (card, cause) in [
            ("{uuid: GPU-1, model: T4, memory: 15000}", "give it a unit"),
            ("{uuid: GPU-1, model: T4, memory: 15GB}", "\"15GB\" is not a quantity"),
            ("{uuid: GPU-1, model: T4}", "missing field `memory`"),
            ("{uuid: GPU-1, model: '', memory: 15Gi}", "model is empty"),
            ("{uuid: GPU-1, model: T4, memory: 15Gi, helthy: false}", "unknown field `helthy`"),
            ("{uuid: GPU-0, model: T4, memory: 15Gi}", "GPU-0 is listed twice"),
            ("{uuid: all, model: T4, memory: 15Gi}", "does not name one card"),
            ("{uuid: 'GPU-1,GPU-2', model: T4, memory: 15Gi}", "does not name one card"),
        ] {
            let error = parse(&format!("{FIRST}- {card}\n")).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains("line 3"), "{card}: {error}");
        }
    }

    #[test]
    fn a_file_cut_short_does_not_pass_for_a_node_without_cards() {
        assert!(parse("").is_err());
        assert!(parse("gpus:\n").is_err());
        assert_eq!(parse("gpus: []").unwrap(), []);
    }

    #[test]
    fn a_card_with_a_fault_is_unhealthy() {
        let gpus = parse(&format!("{FIRST}- {{uuid: GPU-1, model: T4, memory: 15Gi, fault: the fan is broken}}"));
        assert_eq!(gpus.unwrap().iter().map(|gpu| gpu.healthy).collect::<Vec<_>>(), [true, false]);
    }

    #[test]
    fn no_inventory_panics() {
        let sample = format!("{FIRST}- uuid: GPU-1\n  model: L4\n  memory: 22000Mi\n  linkGroup: 0\n  healthy: true\n");
        assert!(crate::fuzz::files(&[sample], read) > 0);
    }
}
