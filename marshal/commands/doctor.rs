//! The `doctor` command, which says what is wrong with this machine's set-up.

use clap::Args;

use super::context::Context;
use super::flags::Format;
use crate::model::{Result, exit};
use crate::queue::Queue;
use crate::setup::doctor::{self, Finding, Health};
use crate::ui::table::{Table, plain};
use crate::ui::{Shell, Tone};

#[derive(Args)]
pub(super) struct DoctorArgs {
    #[command(flatten)]
    format: Format,
}

impl DoctorArgs {
    pub(super) fn execute(self, context: &Context) -> Result<u8> {
        let findings = doctor::examine(&Queue::open()?, context.load_config());
        context.reply(&self.format, &findings, |shell, findings| print_findings(shell, findings))?;
        let has_error = findings.iter().any(|finding| finding.verdict == Health::Error);
        Ok(if has_error { exit::ERROR } else { exit::SUCCESS })
    }
}

fn print_findings(shell: Shell, findings: &[Finding]) -> Result<()> {
    let mut table = Table::default();
    for finding in findings {
        let verdict = match finding.verdict {
            Health::Ok => (Tone::Good, "ok".to_owned()),
            Health::Warning => (Tone::Caution, "warning".to_owned()),
            Health::Error => (Tone::Bad, "error".to_owned()),
        };
        table.row([verdict, plain(finding.check), plain(&finding.message)]);
        if let Some(fix) = &finding.fix {
            table.row([plain(""), plain(""), (Tone::Strong, format!("fix: {fix}"))]);
        }
    }
    shell.print(&table.render(shell.out, 0))
}
