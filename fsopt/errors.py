"""The exception for invalid user input, and "did you mean" suggestions for its messages."""

from collections.abc import Iterable
from difflib import get_close_matches

# For each config key, the names that papers and other libraries use for it.
_SYNONYMS = {
    "swarm_size": "population population_size pop pop_size popsize particles agents ants individuals",
    "iterations": "generations n_generations n_gen max_gen max_iter max_iters n_iter epochs",
    "max_evaluations": "budget evaluations max_evals n_eval max_fes max_fe nfe fes function_evaluations",
    "runs": "trials n_runs independent_runs n_trials",
    "learner": "classifier estimator model",
    "metric": "scoring scorer",
    "objective": "fitness fitness_function",
    "folds": "cv k_fold kfold n_splits n_folds",
    "test_size": "train_size split test_ratio holdout",
    "seed": "random_state random_seed",
    "inertia": "w omega inertia_weight",
    "crossover_rate": "pc cr crossover crossover_probability",
    "mutation_rate": "pm mutation_probability",
    "max_features": "k n_features n_features_to_select",
}


class InputError(ValueError):
    """Bad input. The message names the place, the value and the fix; the CLI prints it and exits 2."""


class Questions(list[str]):
    """Collects the InputError of each `with` block, so that the user can settle them all at once."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, InputError):
            self.append(str(error))
        return isinstance(error, InputError)

    def raise_all(self) -> None:
        if self:
            more = [f"There are {len(self) - 20:,} more."] if len(self) > 20 else []
            raise InputError("\n".join(self[:20] + more))


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that suggests the valid name closest to `name`, or else lists the valid names."""
    names = list(dict.fromkeys(valid))
    if matches := [key for key in names if name.lower() in _SYNONYMS.get(key, "").split()]:
        return f"fsopt calls it {matches[0]!r}."
    by_lower = {candidate.lower(): candidate for candidate in names}
    if nearest := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else '.'}"
