"""Collapsed Gibbs sampling of each block's state, with the weights and the noise integrated out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from evidencelab.arrays import Floats, Integers
from evidencelab.inference.additive.prior import StructurePrior
from evidencelab.inference.additive.problem import STATE_PRECISIONS, BlockProblem
from evidencelab.inference.additive.schedule import UpdateSchedule
from evidencelab.inference.numerics.float_errors import ignore_float_errors

SETTLED_PROBABILITY, SETTLED_PERIOD = 0.05, 4
MAX_UNTHINNED_BLOCKS = 20
SWAP_PERIOD = 4
ROTATION_RANGE = 0.4
MIN_BATCH_SWEEPS = 25
MAX_MAXIMISATION_SWEEPS = 3
PRECISION_COLUMN = STATE_PRECISIONS[1:, None]
LOG_PRECISIONS = np.log(STATE_PRECISIONS[1:])


@dataclass(frozen=True, eq=False)
class Chain:
    """`conditionals` (sweeps × blocks × states) is each block's distribution at its last update."""

    states: Integers
    conditionals: Floats
    log_evidences: Floats

    def append_chain(self, other: Chain) -> Chain:
        return Chain(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def estimate_probability_variances(self) -> Floats:
        """Estimate the Monte Carlo variance of each inclusion probability, by batch means."""
        batch_count = min(max(len(self.states) // MIN_BATCH_SWEEPS, 4), 20)
        batches = np.array_split(self.conditionals[..., 0], batch_count)
        return np.var([batch.mean(axis=0) for batch in batches], axis=0, ddof=1) / batch_count


class _BlockLikelihood(NamedTuple):
    """The likelihood of one block's weights given the other blocks, which scores every g at once.

    Along `axes`, the eigenvectors of the block's Schur complement, it has precisions `spectrum`
    and linear terms `shifts`. `reduced_form` is Q without the block. `coupling` is the posterior
    precision along `axes` if the block is present, or else its regression on the present ones.
    """

    spectrum: Floats
    axes: Floats
    shifts: Floats
    reduced_form: float
    coupling: Floats


class GibbsSampler:
    """Updates `state` one block at a time, with low-rank updates of the weights' posterior."""

    def __init__(
        self,
        problem: BlockProblem,
        prior: StructurePrior,
        schedule: UpdateSchedule,
        state: Integers | None = None,
    ) -> None:
        self.problem, self.prior, self.order = problem, prior, schedule.order
        self.swap_groups, self._is_extensible = schedule.swap_groups, schedule.max_sweep_count > 0
        self.state = np.zeros(len(self.order), dtype=int) if state is None else state.copy()
        self.on_step: Callable[[], None] = lambda: None
        self._log_odds, self._classes = prior.list_log_odds(), prior.classes.tolist()
        self._sizes = problem.sizes.tolist()
        self._log_weights = {
            size: prior.log_state_weights[1:] + 0.5 * size * LOG_PRECISIONS for size in self._sizes
        }
        self._halves = {size: np.full(size, 0.5) for size in self._sizes}
        self._starts = np.array([columns.start for columns in problem.slices])
        self._traces = [float(problem.gram[s, s].trace()) for s in problem.slices]
        self._conditionals = np.zeros((len(self.order), len(STATE_PRECISIONS)))
        self._refresh_posterior()

    @ignore_float_errors
    def sample_chain(
        self, sweep_count: int, rng: np.random.Generator, pilot: Chain | None = None
    ) -> Chain:
        """Run `sweep_count` sweeps. Blocks that were settled in `pilot` are updated less often."""
        periods = np.ones(len(self.order), dtype=int)
        if pilot is not None:
            absence = pilot.conditionals[..., 0].mean(axis=0)
            if not self._is_extensible:  # an extended chain would only grow to make up for it
                periods[absence > 1 - SETTLED_PROBABILITY] = SETTLED_PERIOD
            if len(periods) > MAX_UNTHINNED_BLOCKS:
                periods[np.minimum(absence, 1 - absence) < SETTLED_PROBABILITY] = SETTLED_PERIOD
        schedule = list(enumerate(zip(self.order, periods[self.order].tolist(), strict=True)))
        states, conditionals, log_evidences = [], [], []
        for sweep in range(sweep_count):
            self.on_step()
            for block_indices in self.swap_groups[sweep % SWAP_PERIOD :: SWAP_PERIOD]:
                self._swap_blocks(block_indices, rng.random(2))
            levels = rng.random((len(schedule), 2)).tolist()
            for position, (block, period) in schedule:
                if (sweep + position) % period == 0:
                    self._update_block(block, levels[position])
            log_evidences.append(self._refresh_posterior())
            states.append(self.state.copy())
            conditionals.append(self._conditionals.copy())
        return Chain(np.array(states), np.array(conditionals), np.array(log_evidences))

    @ignore_float_errors
    def maximise_state(self) -> Integers:
        """Set each block to its more probable presence and its best g, until nothing changes."""
        for _ in range(MAX_MAXIMISATION_SWEEPS):
            previous = self.state.copy()
            for block in self.order:
                self._update_block(block, None)
            self._refresh_posterior()
            if (previous == self.state).all():
                break
        return self.state.copy()

    def _refresh_posterior(self) -> float:
        """Discard the rounding error of the updates, and return the log evidence of `state`."""
        solution = self.problem.solve_state(self.state)
        self._columns, self._mean = solution.columns, solution.mean
        self._covariance = solution.compute_covariance()
        self._quadratic_form = solution.quadratic_form
        self._counts = self.prior.count_present(self.state).tolist()
        present = np.flatnonzero(self.state)
        ends = self.problem.sizes[present].cumsum()
        self._ends = dict(zip(present.tolist(), ends.tolist(), strict=True))
        return solution.log_evidence

    def _update_block(self, block: int, levels: list[float] | None) -> None:
        """Update the block with two uniform `levels`, or set it to its mode if that is None."""
        old, class_index = self.state[block], self._classes[block]
        likelihood = self._isolate_present(block) if old else self._isolate_absent(block)
        log_odds = self._log_odds[class_index][self._counts[class_index] - bool(old)]
        scores = self._score_states(likelihood, log_odds)
        weights = np.exp(scores - scores.max())
        cumulative = weights.cumsum()
        if not math.isfinite(cumulative[-1]):
            self._refresh_posterior()  # skipping one update leaves the chain valid
            return
        self._conditionals[block] = weights / cumulative[-1]
        if levels is not None:
            # Rotating the state's quantile by about half a turn preserves the conditional, and
            # changes the state more often than an independent draw does.
            quantile = (cumulative[old] - levels[0] * weights[old]) / cumulative[-1]
            quantile = (quantile + 0.5 + ROTATION_RANGE * (levels[1] - 0.5)) % 1
            new = int(cumulative.searchsorted(quantile * cumulative[-1]))
        elif 2 * weights[0] > cumulative[-1]:
            new = 0
        else:
            new = 1 + int((scores[1:] - self.prior.log_state_weights[1:]).argmax())
        if new != old:
            self._set_state(block, new, likelihood)

    def _swap_blocks(self, block_indices: Integers, levels: Floats) -> None:
        """Redraw which of `members` fills the slot of a present one, chosen uniformly.

        Correlated terms stand in for each other, and single updates rarely exchange them.
        """
        if (
            not 0
            < len(present := block_indices[self.state[block_indices] > 0])
            < len(block_indices)
        ):
            return
        removed = int(present[int(levels[0] * len(present))])
        self._set_state(removed, 0, self._isolate_present(removed))
        problem, candidates = self.problem, block_indices[self.state[block_indices] == 0]
        block_indices = self._starts[candidates, None] + np.arange(self._sizes[removed])
        cross = problem.gram[block_indices.ravel()].take(self._columns, axis=1)
        shape = (*block_indices.shape, len(self._columns))
        solved = (cross @ self._covariance).reshape(shape)
        spectra, axes = np.linalg.eigh(
            problem.gram[block_indices[:, :, None], block_indices[:, None]]
            - solved @ cross.reshape(shape).mT
        )
        spectra = np.maximum(spectra, 0)
        shifts = np.vecmat(
            problem.projections[block_indices] - (cross @ self._mean).reshape(block_indices.shape),
            axes,
        )
        precisions = PRECISION_COLUMN + spectra[:, None]
        forms = self._quadratic_form - np.matvec(1 / precisions, shifts * shifts)
        scores = problem.compute_data_term(forms) - 0.5 * np.log(precisions).sum(axis=2)
        scores += self._log_weights[block_indices.shape[1]]
        cumulative = np.exp(scores - scores.max()).cumsum()
        i, grid_index = divmod(
            int(cumulative.searchsorted(levels[1] * cumulative[-1])), len(forms.T)
        )
        likelihood = _BlockLikelihood(
            spectra[i], axes[i], shifts[i], self._quadratic_form, solved[i]
        )
        self._set_state(int(candidates[i]), 1 + grid_index, likelihood)

    def _isolate_present(self, block: int) -> _BlockLikelihood:
        block_indices = self._get_position(block)
        variances, axes, _ = lapack.dsyev(self._covariance[block_indices, block_indices])
        min_variance = 1 / (self._traces[block] + STATE_PRECISIONS[self.state[block]])
        if not variances[0] > 0.5 * min_variance:  # the low-rank updates have lost their precision
            self._refresh_posterior()
            block_indices = self._get_position(block)
            variances, axes, _ = lapack.dsyev(self._covariance[block_indices, block_indices])
        inverses = 1 / np.maximum(variances, min_variance)
        rotated_mean = self._mean[block_indices] @ axes
        shifts = rotated_mean * inverses
        spectrum = np.maximum(inverses - STATE_PRECISIONS[self.state[block]], 0)
        reduced_form = self._quadratic_form + shifts @ rotated_mean
        return _BlockLikelihood(spectrum, axes, shifts, reduced_form, inverses)

    def _isolate_absent(self, block: int) -> _BlockLikelihood:
        problem, block_indices = self.problem, self.problem.slices[block]
        cross = problem.gram[block_indices].take(self._columns, axis=1)
        solved = cross @ self._covariance
        spectrum, axes, _ = lapack.dsyev(
            problem.gram[block_indices, block_indices] - solved @ cross.T
        )
        shifts = (problem.projections[block_indices] - cross @ self._mean) @ axes
        return _BlockLikelihood(np.maximum(spectrum, 0), axes, shifts, self._quadratic_form, solved)

    def _score_states(self, likelihood: _BlockLikelihood, log_odds: float) -> Floats:
        precisions = PRECISION_COLUMN + likelihood.spectrum
        forms = np.empty(len(STATE_PRECISIONS))
        forms[0] = likelihood.reduced_form
        forms[1:] = likelihood.reduced_form - (1 / precisions) @ likelihood.shifts**2
        scores = self.problem.compute_data_term(forms)
        size = len(likelihood.spectrum)
        scores[1:] += self._log_weights[size] + log_odds - np.log(precisions) @ self._halves[size]
        return scores

    def _set_state(self, block: int, new: int, likelihood: _BlockLikelihood) -> None:
        spectrum, axes, shifts, reduced_form, coupling = likelihood
        was_present, self.state[block] = bool(self.state[block]), new
        self._counts[self._classes[block]] += (new > 0) - was_present
        variances = 1 / (spectrum + STATE_PRECISIONS[new])
        self._quadratic_form = reduced_form - variances @ shifts**2
        if was_present:
            block_indices = self._get_position(block)
            loadings = (axes * coupling).T @ self._covariance[block_indices]
            changes = variances - 1 / coupling
            self._shift_posterior(loadings, changes * shifts, changes)
            if not new:
                self._remove_block(block, block_indices)
        else:
            self._append_block(block)
            loadings = np.hstack((-axes.T @ coupling, axes.T))
            self._shift_posterior(loadings, variances * shifts, variances)

    def _get_position(self, block: int) -> slice:
        """Return the slice of a present block in `_columns`."""
        return slice(self._ends[block] - self._sizes[block], self._ends[block])

    def _shift_posterior(self, loadings: Floats, by_mean: Floats, by_variance: Floats) -> None:
        """Change one block's moments; `loadings` regress all the weights on its axes."""
        self._mean += by_mean @ loadings
        self._covariance = blas.dgemm(
            1.0, loadings.T * by_variance, loadings, 1.0, self._covariance.T, overwrite_c=True
        ).T

    def _append_block(self, block: int) -> None:
        old_count, columns = len(self._columns), self.problem.slices[block]
        self._columns = np.concatenate((self._columns, np.arange(columns.start, columns.stop)))
        self._ends[block] = count = len(self._columns)
        covariance = np.zeros((count, count))
        covariance[:old_count, :old_count] = self._covariance
        self._covariance = covariance
        self._mean = np.concatenate((self._mean, np.zeros(count - old_count)))

    def _remove_block(self, block: int, block_indices: slice) -> None:
        retained_indices = np.concatenate(
            (np.arange(block_indices.start), np.arange(block_indices.stop, len(self._columns)))
        )
        self._columns, self._mean = self._columns[retained_indices], self._mean[retained_indices]
        self._covariance = self._covariance[retained_indices].take(retained_indices, axis=1)
        del self._ends[block]
        for other, end in self._ends.items():
            if end > block_indices.stop:
                self._ends[other] = end - self._sizes[block]
