//! The config, and how its steps are planned and run.

mod clean_up;
mod config;
mod failures;
mod graphs;
mod package_managers;
mod previews;
mod sequences;
mod services;
mod tools;
mod up_to_date;
mod variables;
