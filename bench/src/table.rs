//! Markdown tables, printed a row at a time so that a long run shows its progress.

use std::fmt::Display;

/// Starts a table. All columns but the first `text_columns` hold numbers.
pub fn start(text_columns: usize, titles: &[&str]) {
    println!();
    row(titles);
    println!("|{}{}", "---|".repeat(text_columns), "--:|".repeat(titles.len() - text_columns));
}

pub fn row(cells: impl IntoIterator<Item = impl Display>) {
    println!("|{}", cells.into_iter().map(|cell| format!(" {cell} |")).collect::<String>());
}

/// With three significant digits, or all that stand before the point.
pub fn figure(value: f64) -> String {
    let decimals =
        if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize } else { 0 };
    format!("{value:.decimals$}")
}

/// The seconds of one task, with Gepard and with LLVM.
#[derive(Clone, Copy)]
pub struct Race {
    pub ours: f64,
    pub theirs: Option<f64>,
}

/// Starts a table of [`Race`]s on the small and the large input.
pub fn start_races(subject: &str, more: &[&str]) {
    let titles = [subject, "Beside", "Small, ms", "LLVM", "Large, ms", "LLVM", "Large, faster"];
    start(2, &[&titles, more].concat());
}

/// `rival` is what LLVM ran.
pub fn races(name: &str, rival: Option<&str>, [small, large]: [Race; 2], more: &[String]) {
    // LLVM's timers count in tenths of a millisecond, and give 0 for less.
    let milliseconds =
        |seconds: f64| if seconds > 0.0 { figure(1000.0 * seconds) } else { "< 0.1".into() };
    let times =
        |race: Race| [milliseconds(race.ours), race.theirs.map(milliseconds).unwrap_or_default()];
    let ratio = large
        .theirs
        .filter(|&theirs| theirs > 0.0)
        .map(|theirs| format!("{:.1}x", theirs / large.ours));
    let labels = [name.into(), rival.map(|rival| format!("`{rival}`")).unwrap_or_default()];
    row([&labels[..], &times(small), &times(large), &[ratio.unwrap_or_default()], more].concat());
}

#[cfg(test)]
mod tests {
    #[test]
    fn figures_have_three_significant_digits() {
        assert_eq!(
            [0.0, 0.01234, 1.234, 99.94, 12345.6].map(super::figure),
            ["0", "0.0123", "1.23", "99.9", "12346"]
        );
    }
}
