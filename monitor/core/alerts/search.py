"""The statistical tests: a search for a stretch that is worse than what came before it."""

import math

from monitor.core.alerts.bins import trials_in
from monitor.core.alerts.wander import SMALLEST_BLOCK, level_of
from monitor.core.jit import Array, inline, kernel

MIN_BASELINE_TRIALS = 100
# Drops that raise the odds of a miss by less than this are ignored: 0.90 to 0.891.
MIN_ODDS_RATIO = 1.1
# The baseline is the trials just before the stretch: this many, or four times those since.
_BASELINE_TRIALS = 100_000
_CERTAIN_TRIALS = 1e12  # What a baseline given in the config is worth.

# The evidence needed, as a log-likelihood ratio. There are fewer long stretches than short ones,
# so they need less. Set by simulation, for under one false alarm in a million trials.
_BAR, _BAR_SLOPE, _LOWEST_BAR = 17.2, 0.87, 9.6
# A rate nearer one half moves in finer steps, which gives chance more tries.
_USUAL_VARIANCE, _BAR_PER_VARIANCE = 0.09, 0.7
_WORTH_A_LOOK = 8.0  # A chi-squared under which the bar is out of reach.
# However much a ratio wanders, a large drop still pages: the allowance is at most this standard
# deviation in log odds, plus misses that come in clumps of this size.
_WIDEST_WANDER, _LARGEST_CLUMP = 0.3, 10.0
_RECOVERY_BAR = 4.0
_WIDEST_RECOVERY_ODDS = 3.0


@inline
def _log_likelihood(hits: float, misses: float) -> float:
    trials = hits + misses
    return (hits * math.log(hits / trials) if hits else 0.0) + (
        misses * math.log(misses / trials) if misses else 0.0
    )


@inline
def _evidence(hits: float, misses: float, base_hits: float, base_misses: float) -> float:
    """For two rates against one, so a baseline counts only for as much as it is known."""
    if base_hits + base_misses > _CERTAIN_TRIALS / 2:
        rate = base_misses / (base_hits + base_misses)
        return _log_likelihood(hits, misses) - misses * math.log(rate) - hits * math.log1p(-rate)
    apart = _log_likelihood(hits, misses) + _log_likelihood(base_hits, base_misses)
    return apart - _log_likelihood(hits + base_hits, misses + base_misses)


@inline
def _inflation(trials: float, base_trials: float, rate: float, variances: Array) -> float:
    """How many times wider than for coin flips the variance of their difference is."""
    by_chance = 1 / trials + 1 / base_trials
    extra = variances[level_of(trials)] * max(1.0, SMALLEST_BLOCK / trials)
    extra += variances[level_of(base_trials)]
    most = _WIDEST_WANDER**2 * rate * (1 - rate) + _LARGEST_CLUMP * by_chance
    return 1 + min(float(extra), most) / by_chance


@kernel
def baseline_before(bins: Array, start: int, given: float) -> tuple[float, float]:
    """The hits and misses to compare a stretch from `start` with. `given` is a rate, or NaN."""
    if not math.isnan(given):
        return given * _CERTAIN_TRIALS, (1 - given) * _CERTAIN_TRIALS
    since = hits = misses = 0.0
    for one in bins[start:]:
        since += trials_in(one)
    while start > 0 and hits + misses < max(_BASELINE_TRIALS, 4 * since):
        start -= 1
        hits += bins[start].hits.count
        misses += bins[start].misses.count
    return hits, misses


@kernel
def worst_stretch(
    bins: Array,
    starts: tuple[int, int],
    first_stop: int,
    given: float,
    variances: Array,
    looks: int,
) -> tuple[float, int, int]:
    """By how much the worst stretch's evidence clears the bar, and its start and stop.

    It may stop short of the end, as the newest predictions may still lack their misses. `looks`
    is how many such searches each trial takes part in.
    """
    best = (-math.inf, 0, 0)
    for start in range(starts[0], starts[1]):
        base_hits, base_misses = baseline_before(bins, start, given)
        base_trials = base_hits + base_misses
        if base_trials < MIN_BASELINE_TRIALS:
            continue
        base_rate = base_misses / base_trials
        relative_variance = max(1.0, base_rate * (1 - base_rate) / _USUAL_VARIANCE)
        surcharge = math.log(looks) + _BAR_PER_VARIANCE * math.log(relative_variance)
        hits = misses = 0.0
        for stop in range(start + 1, len(bins) + 1):
            hits += bins[stop - 1].hits.count
            misses += bins[stop - 1].misses.count
            if stop < first_stop or misses * base_hits <= MIN_ODDS_RATIO * base_misses * hits:
                continue
            trials = hits + misses
            rate = (misses + base_misses) / (trials + base_trials)
            noise = rate * (1 - rate) * (1 / trials + 1 / base_trials)
            if (misses / trials - base_rate) ** 2 < _WORTH_A_LOOK * noise:
                continue
            bar = max(_LOWEST_BAR, _BAR - _BAR_SLOPE * math.log(trials)) + surcharge
            evidence = _evidence(hits, misses, base_hits, base_misses)
            margin = evidence / _inflation(trials, base_trials, base_rate, variances) - bar
            if margin > best[0]:
                best = (margin, start, stop)
    return best


@kernel
def recovery_start(bins: Array, baseline: float, dropped: float, variances: Array) -> int:
    """Where the bins are back at the baseline up to their end, or -1 with too little evidence.

    They are tested against a rate halfway to the dropped one, so that a drop which goes on does
    not flap.
    """
    odds = (1 - baseline) / baseline
    ratio = (1 - dropped) / max(dropped, 1e-9) / odds
    halfway = 1 / (1 + odds * min(_WIDEST_RECOVERY_ODDS, math.sqrt(max(ratio, MIN_ODDS_RATIO))))
    per_hit, per_miss = math.log(baseline / halfway), math.log((1 - baseline) / (1 - halfway))
    best, best_evidence, evidence, trials = -1, 0.0, 0.0, 0.0
    for start in range(len(bins) - 1, -1, -1):
        one = bins[start]
        evidence += one.hits.count * per_hit + one.misses.count * per_miss
        trials += trials_in(one)
        # Capped, or wander that is wider than the drop would keep it firing for ever.
        bar = _RECOVERY_BAR * min(
            10.0, _inflation(max(trials, 1.0), _CERTAIN_TRIALS, baseline, variances)
        )
        if evidence > max(best_evidence, bar):
            best, best_evidence = start, evidence
    return best
