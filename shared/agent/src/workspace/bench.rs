//! What a call in the sandbox is given.

use myelin_domain::model::Model;
use myelin_egress::Network;
use myelin_sandbox::{Printed, Sandbox};

use crate::{Interrupt, Rations};

/// All that one call works with.
pub(crate) struct Workbench<'a> {
    pub sandbox: &'a dyn Sandbox,
    pub interrupt: &'a Interrupt,
    pub rations: &'a Rations,
    pub network: Option<&'a Network>,
    pub model: &'a Model,
    /// How much text the model is given.
    pub result_bytes: usize,
    /// Where a command's output goes if it is longer.
    pub overflow_path: String,
    pub printed: &'a Printed<'a>,
}
