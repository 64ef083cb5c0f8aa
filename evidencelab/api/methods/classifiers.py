"""A run's Bayes classifiers, as a DataFrame."""

import pandas as pd

from evidencelab.study.analyses.classifiers import list_log_losses
from evidencelab.study.run import Run


def tabulate_classifiers(run: Run) -> pd.DataFrame:
    """Return the Bayes classifiers and the run's models by name, lowest `log_loss` first.

    `log_loss` is the leave-one-out mean per row. `joint_log_evidence` and `classifier_probability`
    compare the classifiers only, and are NaN for the other models. Pass a name to `predict` as its
    `model`. Raises InputError unless the target is binary or a category.
    """
    return pd.DataFrame(list_log_losses(run)).set_index("name")
