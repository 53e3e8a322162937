//! The form in which an [`Ending`] is written in a job's status and in history.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Ending, Fault, FaultKind, Outcome, WaitReason};

/// The documented name of an outcome.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OutcomeName {
    Exited,
    Signalled,
    NotAdmitted,
    NotStarted,
    Cancelled,
    Overran,
    #[serde(other)]
    Unknown,
}

#[derive(Serialize, Deserialize)]
struct StoredEnding {
    outcome: OutcomeName,
    exit_code: u8,
    signal: Option<i32>,
    blocked: Option<Box<WaitReason>>,
    error: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    faults: Vec<Fault>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    killed_at_bytes: Option<u64>,
}

impl Outcome {
    pub(crate) fn name(&self) -> OutcomeName {
        match self {
            Self::Exited => OutcomeName::Exited,
            Self::Signalled(_) => OutcomeName::Signalled,
            Self::NotAdmitted(_) => OutcomeName::NotAdmitted,
            Self::NotStarted(_) => OutcomeName::NotStarted,
            Self::Cancelled => OutcomeName::Cancelled,
            Self::Overran => OutcomeName::Overran,
            Self::Unknown { .. } => OutcomeName::Unknown,
        }
    }
}

impl Serialize for Ending {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = StoredEnding {
            outcome: self.outcome.name(),
            exit_code: self.exit_code,
            signal: self.signal(),
            blocked: self.refusal().cloned().map(Box::new),
            error: self.error_message(),
            faults: self.faults.clone(),
            killed_at_bytes: self.killed_at_bytes,
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Ending {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let StoredEnding { outcome, exit_code, signal, blocked, mut error, mut faults, killed_at_bytes } =
            StoredEnding::deserialize(deserializer)?;
        let outcome = match (outcome, signal, blocked) {
            (OutcomeName::Exited, ..) => Outcome::Exited,
            (OutcomeName::Signalled, Some(signal), _) => Outcome::Signalled(signal),
            (OutcomeName::NotAdmitted, _, Some(reason)) => Outcome::NotAdmitted(reason),
            (OutcomeName::NotStarted, ..) => Outcome::NotStarted(error.take().unwrap_or_default()),
            (OutcomeName::Cancelled, ..) => Outcome::Cancelled,
            (OutcomeName::Overran, ..) => Outcome::Overran,
            (_, signal, blocked) => Outcome::Unknown { signal, blocked },
        };
        if faults.is_empty() {
            faults.extend(error.map(migrate_error));
        }
        Ok(Self { outcome, exit_code, faults, killed_at_bytes })
    }
}

/// Migrates a record that has an `error` and no `faults`. Such records only ever had these three kinds of
/// message, so their text is part of the format.
fn migrate_error(message: String) -> Fault {
    let kind = if message.starts_with("some of its output was lost") {
        FaultKind::OutputLost
    } else if message.starts_with("it lost its turn") {
        FaultKind::LeaseLost
    } else {
        FaultKind::ServiceDown
    };
    Fault { kind, message }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reread(ending: &Ending) -> Ending {
        serde_json::from_str(&serde_json::to_string(ending).unwrap()).unwrap()
    }

    #[test]
    fn a_second_fault_does_not_hide_the_first() {
        let ending = reread(&Ending::failed(Fault::lease_lost("a")).with_fault(Fault::output_lost("b")));
        assert!(!ending.reflects_the_work());
        let message = "it lost its lease: a; some of its output was lost: b";
        assert_eq!(ending.error_message().unwrap(), message);
    }

    #[test]
    fn a_faults_kind_does_not_depend_on_its_message() {
        let ending = Ending::exited(3).with_fault(Fault::service_down("it lost its turn"));
        assert_eq!(reread(&ending), ending);
        assert!(reread(&ending).reflects_the_work());
    }

    #[test]
    fn every_outcome_is_the_same_after_being_stored() {
        let refused = Ending::not_admitted(WaitReason::full("r", Vec::new()));
        for ending in
            [Ending::signalled(9), refused, Ending::not_started("why"), Ending::CANCELLED, Ending::OVERRAN]
        {
            assert_eq!(reread(&ending), ending);
        }
    }
}
