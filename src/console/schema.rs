//! JSON Schemas for the files that users write and read.

use schemars::{Schema, schema_for};

use crate::model::comparison::Comparison;
use crate::model::names::named_enum;
use crate::model::result::RunResult;

named_enum! {
    pub enum Document: "document" { Profile, Result, Comparison }
}

pub fn of(document: Document) -> Schema {
    match document {
        Document::Profile => super::profile::schema::schema(),
        Document::Result => schema_for!(RunResult),
        Document::Comparison => schema_for!(Comparison),
    }
}
