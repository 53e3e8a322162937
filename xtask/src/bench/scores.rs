//! Prints each figure, and compares it with its target.

use anyhow::{Result, ensure};

/// The targets that have been missed so far.
#[derive(Default)]
pub struct Scores {
    missed: Vec<String>,
}

impl Scores {
    /// Prints one measure for each contender. A figure is `None` if its contender is not installed, or cannot take part.
    pub fn show<'a>(
        &self,
        measure: &str,
        unit: &str,
        figures: impl IntoIterator<Item = (&'a str, Option<f64>)>,
    ) {
        let cell = |(name, figure): (&str, Option<f64>)| match figure {
            Some(figure) => format!("{name} {figure:.2} {unit}"),
            None => format!("no figure for {name}"),
        };
        println!("{measure}: {}", figures.into_iter().map(cell).collect::<Vec<_>>().join(", "));
    }

    /// Compares a figure with its upper limit. The figure is `None` if it needs a peer that is not installed.
    pub fn check_target(&mut self, target: &str, figure: Option<f64>, max: f64) {
        let verdict = match figure {
            Some(figure) if figure <= max => format!("met, with {figure:.2}"),
            Some(figure) => {
                self.missed.push(target.to_owned());
                format!("MISSED, with {figure:.2}")
            }
            None => "not checked".to_owned(),
        };
        println!("    {target}, at most {max:.2}: {verdict}");
    }

    pub fn conclude(self) -> Result<()> {
        ensure!(self.missed.is_empty(), "missed: {}", self.missed.join("; "));
        Ok(())
    }
}

pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures: Vec<f64> = figures.into_iter().collect();
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied().unwrap_or(f64::NAN)
}

pub fn ratio(own: Option<f64>, other: Option<f64>) -> Option<f64> {
    Some(own? / other?)
}
