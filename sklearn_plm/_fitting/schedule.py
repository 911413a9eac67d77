"""When, in the course of the iteration, smoothing parameters are chosen."""

from math import inf

from sklearn_plm._fitting.steps import Stepper

# Thresholds on how far the predictor moves, as a weighted root mean square:
_NEAR = 0.5  # the working weights are good enough to smooth the linear columns by
_DRIFT = 0.25  # they have changed enough since to do it again

_SETTLED = 0.3  # in standard errors: after so short a step, smoothing stays as it is
_LAST_TUNING_STEP = 20
# Near separation, steeper slopes and rougher curves would call for each other without end. So
# tuning stops this many steps after the linear columns are first smoothed.
_TUNING_STEPS = 3
_SECOND_CHANCES = 2


class Schedule:
    """Tunes roughly while the weights are changing fast, and in earnest once they are near.

    A pilot fit only ever tunes roughly.
    """

    def __init__(self, stepper: Stepper, is_warm: bool, is_pilot: bool) -> None:
        self._stepper, self._is_pilot = stepper, is_pilot
        self._movement = 0.0 if is_warm else inf
        self._drift = self._length = inf
        self._last_tuning, self._chances = _LAST_TUNING_STEP, _SECOND_CHANCES

    def tune(self, n_iter: int) -> None:
        """Do whatever tuning is due before step `n_iter`."""
        stepper, may_tune = self._stepper, n_iter <= self._last_tuning
        is_due = self._drift == inf or (may_tune and self._drift > _DRIFT)
        if n_iter == 1:
            stepper.retune()
        has_converged = self._chances < _SECOND_CHANCES
        is_near = self._movement < _NEAR and (has_converged or not stepper.draining().any())
        # Step 1 tuned roughly, and doing so again at once gains nothing.
        is_too_soon = n_iter == 1 or (n_iter == 2 and not stepper.has_chosen)
        if is_due and is_near and not self._is_pilot:
            stepper.choose_afresh()
            self._drift, self._last_tuning = 0.0, min(self._last_tuning, n_iter + _TUNING_STEPS)
        elif may_tune and self._length > _SETTLED and not is_too_soon:
            stepper.retune()

    def record(self, length: float, movement: float) -> None:
        """Note a step's length in standard errors, and how far it moved the predictor."""
        self._length, self._movement = length, movement
        self._drift += movement

    def may_stop(self) -> bool:
        """Say whether a converged iteration may end, or must first smooth the linear columns."""
        is_diverging = self._movement >= _NEAR
        if self._is_pilot or is_diverging or not self._chances or not self._stepper.must_choose():
            return True
        self._drift, self._chances = inf, self._chances - 1
        return False
