//! The `check` command, which validates the config and shows each resource as it stands on this machine.

use clap::Args;
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::commands::context::Context;
use crate::commands::fields::ResourceFields;
use crate::commands::flags::Format;
use crate::config::{DeclaredResource, NO_PROJECT, Origin, Project, ResourceKey, value};
use crate::model::{Limits, Measure, Resource, Result, Window, exit};
use crate::pick::Amount;
use crate::plan::{Overrides, Planner};
use crate::sys::files::with_tilde;
use crate::ui::table::{Table, faint, plain};
use crate::ui::{Shell, Tone, text};

#[derive(Args)]
pub(crate) struct CheckArgs {
    #[command(flatten)]
    format: Format,
}

impl CheckArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<u8> {
        let config = context.load_config()?;
        let mut planner = Planner::new(&config, Overrides::default());
        let step_count = config.steps()?.len();
        let problems = planner.check()?;
        if !problems.is_empty() {
            for problem in &problems {
                context.shell.error(problem);
            }
            return Ok(exit::ERROR);
        }
        let mut resources = Vec::new();
        for declared in &config.resources {
            let (resource, limits) = planner.resource(&declared.name)?;
            resources.push(ResourceSettings::new(declared, resource, &limits));
        }
        let reply = CheckReply {
            cpus: config.cpus.count(),
            resources,
            cpus_set_by: config.cpus.origin().clone(),
            project: config.project.clone(),
            step_count,
        };
        context.shell.warn_of_each(&planner.warnings);
        context.reply(&self.format, &reply, print_settings)?;
        Ok(exit::SUCCESS)
    }
}

#[derive(Serialize)]
struct CheckReply {
    cpus: u32,
    resources: Vec<ResourceSettings>,
    #[serde(skip)]
    cpus_set_by: Origin,
    #[serde(skip)]
    project: Project,
    #[serde(skip)]
    step_count: usize,
}

/// A resource as it stands on this machine.
#[derive(Serialize)]
struct ResourceSettings {
    #[serde(flatten)]
    resource: ResourceFields,
    capacity: Option<u64>,
    /// Whether only busy holders count toward the capacity.
    auto: bool,
    exclusive: bool,
    ports: Option<String>,
    min_free_memory: Option<u64>,
    min_free_disk: Option<u64>,
    windows: Vec<WindowSettings>,
    tolerance: f64,
    /// Each key that is set, and where its value comes from.
    #[serde(serialize_with = "file_of_each_key")]
    set_by: Vec<(ResourceKey, Origin)>,
    #[serde(skip)]
    declared_by: Origin,
    #[serde(skip)]
    measure: Measure,
}

#[derive(Serialize)]
struct WindowSettings {
    every: String,
    limit: Amount,
    from: Option<Timestamp>,
}

impl ResourceSettings {
    fn new(declared: &DeclaredResource, resource: Resource, limits: &Limits) -> Self {
        let window = |&Window { limit, period, .. }: &Window| WindowSettings {
            every: value::format_duration(period.every()),
            limit,
            from: period.from,
        };
        Self {
            resource: resource.into(),
            capacity: limits.nominal_capacity(),
            auto: limits.busy_slots.is_some(),
            min_free_memory: limits.min_free.memory,
            min_free_disk: limits.min_free.disk,
            exclusive: limits.exclusive,
            ports: declared.ports().map(|range| range.to_string()),
            windows: limits.windows.iter().map(window).collect(),
            tolerance: limits.tolerance,
            set_by: declared.origins().into_iter().map(|(key, origin)| (key, origin.clone())).collect(),
            declared_by: declared.origin.clone(),
            measure: limits.measure,
        }
    }
}

/// Writes a map from each key to the file that sets it. A built-in value has null for its file.
fn file_of_each_key<S: Serializer>(keys: &[(ResourceKey, Origin)], serializer: S) -> Result<S::Ok, S::Error> {
    let file = |origin: &Origin| origin.file().map(|file| file.to_string_lossy().into_owned());
    serializer.collect_map(keys.iter().map(|(key, origin)| (key.name(), file(origin))))
}

fn print_settings(shell: Shell, reply: &CheckReply) -> Result<()> {
    let source = |origin: &Origin| faint(origin.file().map_or_else(|| "built in".to_owned(), with_tilde));
    let mut table = Table::with_headings(&["RESOURCE", "KEY", "VALUE", "SET BY"]);
    for settings in &reply.resources {
        let name = &settings.resource.name;
        for (index, (key, origin)) in settings.set_by.iter().enumerate() {
            let name = if index == 0 { name.clone() } else { String::new() };
            table.row([
                (Tone::Good, name),
                plain(key.name()),
                plain(setting_text(*key, settings)),
                source(origin),
            ]);
        }
        if settings.set_by.is_empty() {
            table.row([
                (Tone::Good, name.clone()),
                plain(""),
                plain("unlimited"),
                source(&settings.declared_by),
            ]);
        }
    }
    table.row([faint("(machine)"), plain("cpus"), plain(reply.cpus.to_string()), source(&reply.cpus_set_by)]);
    shell.print(&table.render(shell.out, 0))?;

    let count = text::counted(reply.step_count, "step");
    match &reply.project {
        Project::File(path) => {
            shell.status(Tone::Good, "Checked", &format!("{}, with {count}", with_tilde(path)))
        }
        Project::None => shell.note(NO_PROJECT),
        Project::Cargo | Project::Node(_) => {
            shell.status(Tone::Good, "Checked", &format!("{count}, built in since there is no marshal.toml"));
        }
    }
    Ok(())
}

fn setting_text(key: ResourceKey, settings: &ResourceSettings) -> String {
    match key {
        ResourceKey::Capacity => match settings.capacity {
            Some(busy_slots) if settings.auto => format!("auto: {busy_slots} busy at once"),
            Some(capacity) => text::units(capacity, settings.measure),
            None => "unlimited".to_owned(),
        },
        ResourceKey::MinFreeMemory => settings.min_free_memory.map(text::size).unwrap_or_default(),
        ResourceKey::MinFreeDisk => settings.min_free_disk.map(text::size).unwrap_or_default(),
        ResourceKey::Exclusive => settings.exclusive.to_string(),
        ResourceKey::Ports => settings.ports.clone().unwrap_or_default(),
        ResourceKey::Tolerance => settings.tolerance.to_string(),
        ResourceKey::Windows => {
            let windows =
                settings.windows.iter().map(|window| format!("{} per {}", window.limit, window.every));
            windows.collect::<Vec<_>>().join(", ")
        }
        ResourceKey::Scope => match &settings.resource.place {
            Some(place) => format!("{} {}", settings.resource.scope.display_name(), with_tilde(place)),
            None => settings.resource.scope.display_name().to_owned(),
        },
    }
}
