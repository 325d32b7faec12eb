//! What has been seen of one check, by case and version.

use super::VersionId;

/// One version's results on one case.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub version: VersionId,
    pub passed: f64,
    pub total: f64,
}

impl Cell {
    pub fn rate(self) -> f64 {
        self.passed / self.total
    }
}

#[derive(Clone)]
pub struct CheckResults {
    /// For each case, the versions that have a result.
    pub cases: Vec<Vec<Cell>>,
    /// For each case, how many of its checks count as this one.
    pub weights: Vec<f64>,
}

impl CheckResults {
    pub fn new(weights: Vec<f64>) -> Self {
        Self {
            cases: vec![Vec::new(); weights.len()],
            weights,
        }
    }

    pub fn add(&mut self, case: usize, version: VersionId, has_passed: bool) {
        let cells = &mut self.cases[case];
        let place = cells.iter().position(|cell| cell.version == version);
        let place = place.unwrap_or_else(|| {
            cells.push(Cell {
                version,
                passed: 0.0,
                total: 0.0,
            });
            cells.len() - 1
        });
        cells[place].passed += f64::from(has_passed);
        cells[place].total += 1.0;
    }

    pub fn cell(&self, case: usize, version: VersionId) -> Option<Cell> {
        self.cases[case]
            .iter()
            .find(|cell| cell.version == version)
            .copied()
    }

    /// How many checks of a case it stands for, on average: 1, unless it pools the cases' own.
    pub fn breadth(&self) -> f64 {
        let cases = self.weights.iter().filter(|&&weight| weight > 0.0).count();
        (self.weights.iter().sum::<f64>() / cases.max(1) as f64).max(1.0)
    }

    /// Only the versions that have a new number, under that number.
    pub fn renumbered(&self, numbers: &[Option<usize>]) -> Self {
        let renumber = |cell: &Cell| {
            Some(Cell {
                version: numbers[cell.version]?,
                ..*cell
            })
        };
        let of_case = |cells: &Vec<Cell>| cells.iter().filter_map(renumber).collect();
        Self {
            cases: self.cases.iter().map(of_case).collect(),
            weights: self.weights.clone(),
        }
    }
}

/// The pass rate over all of `cells`, with one pass and one failure added (Laplace's rule).
pub fn smoothed_rate<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> f64 {
    let mut passed = 1.0;
    let mut total = 2.0;
    for cell in cells {
        passed += cell.passed;
        total += cell.total;
    }
    passed / total
}
