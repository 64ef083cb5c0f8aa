"""The registry of model checks, and the order in which they run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evidencelab.data.design import Design
from evidencelab.data.target_type import TargetType
from evidencelab.selection.checks import discrete
from evidencelab.selection.checks.correlation import check_correlation
from evidencelab.selection.checks.duplicates import check_discrete_duplicates, check_duplicates
from evidencelab.selection.checks.gaussian_residuals import GaussianResiduals
from evidencelab.selection.checks.narrow_bases import check_narrow_bases
from evidencelab.selection.checks.noise import (
    check_heteroscedasticity,
    check_noise_level,
    check_tails,
)
from evidencelab.selection.checks.outliers import check_outliers, check_quantile_outliers
from evidencelab.selection.checks.residuals import CheckOutcome, Residuals

OUTLIER_SKIP_REASON = "The outliers swamp the residuals; deal with them first."
MIN_CONCLUSIVE_ROWS = 10
"""On fewer rows a check can still fail, but a pass is inconclusive."""


@dataclass(frozen=True)
class Checker:
    """A check, which is skipped after a failure that would also trigger it.

    That failure is the check named by `confounded_by`, or a decisive outlier if `outlier_sensitive`
    is set. A check that is not `is_applicable` is not listed.
    """

    title: str
    run_check: Callable[[Any], CheckOutcome]
    needs_residuals: bool = True
    outlier_sensitive: bool = True
    confounded_by: str = ""
    is_applicable: Callable[[Design], bool] = lambda design: True


def _is_continuous(design: Design) -> bool:
    return design.target_type is TargetType.CONTINUOUS


def _is_count(design: Design) -> bool:
    return design.target_type is TargetType.COUNT


def _has_dispersion(design: Design) -> bool:
    """A single class has no variance apart from its probability."""
    return _is_count(design) or (design.sizes is not None and design.sizes.max() > 1)


def _check_any_duplicates(residuals: Any) -> CheckOutcome:
    has_density = _is_continuous(residuals.design) and residuals.design.censoring is None
    return (check_duplicates if has_density else check_discrete_duplicates)(residuals)


def _check_any_outliers(residuals: Any) -> CheckOutcome:
    is_exact = isinstance(residuals, GaussianResiduals)
    return (check_outliers if is_exact else check_quantile_outliers)(residuals)


CHECKERS = {
    "duplicated_rows": Checker(
        "Duplicated rows", _check_any_duplicates, needs_residuals=False, outlier_sensitive=False
    ),
    "narrow_bases": Checker("Narrow bases", check_narrow_bases, needs_residuals=False),
    "separation": Checker(
        "Separation",
        discrete.check_separation,
        needs_residuals=False,
        is_applicable=lambda design: not _is_continuous(design),
    ),
    "overdispersion": Checker(
        "Overdispersion", discrete.check_dispersion, is_applicable=_has_dispersion
    ),
    "excess_zeros": Checker("Excess zeros", discrete.check_zeros, is_applicable=_is_count),
    "correlated_residuals": Checker(
        "Correlated residuals", check_correlation, confounded_by="narrow_bases"
    ),
    "calibration": Checker(
        "Calibration",
        discrete.check_calibration,
        confounded_by="overdispersion",
        is_applicable=lambda design: not (_is_continuous(design) or _is_count(design)),
    ),
    "uneven_noise": Checker(
        "Heteroscedasticity",
        check_heteroscedasticity,
        confounded_by="narrow_bases",
        is_applicable=_is_continuous,
    ),
    "outliers": Checker(
        "Outliers",
        _check_any_outliers,
        needs_residuals=False,
        outlier_sensitive=False,
        confounded_by="overdispersion",
    ),
    "heavy_tails": Checker(
        "Heavy tails",
        check_tails,
        outlier_sensitive=False,
        confounded_by="uneven_noise",
        is_applicable=_is_continuous,
    ),
    "given_noise": Checker("Known noise", check_noise_level, is_applicable=_is_continuous),
}
"""In order of priority: an earlier failure often causes the later ones."""


def run_checks(residuals: Residuals) -> dict[str, CheckOutcome]:
    """Run every check, and return the outcomes in registry order with decisive failures first."""
    checkers = {
        name: checker
        for name, checker in CHECKERS.items()
        if checker.is_applicable(residuals.design)
    }
    outcomes = {
        name: checker.run_check(residuals)
        for name, checker in checkers.items()
        if not (
            checker.needs_residuals
            or checker.outlier_sensitive
            or checker.confounded_by in checkers
        )
    }
    for name, checker in checkers.items():
        if name not in outcomes:
            reason = _get_skip_reason(checker, residuals, outcomes)
            outcomes[name] = CheckOutcome(None, reason) if reason else checker.run_check(residuals)
    if (row_count := residuals.design.row_count) < MIN_CONCLUSIVE_ROWS:
        inconclusive = CheckOutcome(
            None, f"Nothing was found, but {row_count} rows are too few to tell."
        )
        residual_checks = (name for name, checker in checkers.items() if checker.needs_residuals)
        outcomes |= {
            name: inconclusive for name in residual_checks if outcomes[name].failed is False
        }
    return {
        name: outcomes[name]
        for name in sorted(checkers, key=lambda name: not outcomes[name].decisive)
    }


def _get_skip_reason(
    checker: Checker, residuals: Residuals, outcomes: dict[str, CheckOutcome]
) -> str:
    if checker.outlier_sensitive and any(outcome.decisive for outcome in outcomes.values()):
        return OUTLIER_SKIP_REASON
    if checker.confounded_by in outcomes and outcomes[checker.confounded_by].failed:
        return (
            f"{CHECKERS[checker.confounded_by].title} would set this off too; deal with that first."
        )
    return residuals.skip_reason if checker.needs_residuals else ""
