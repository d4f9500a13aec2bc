"""What a task's errors cost, and which further scores it exports."""

from typing import Annotated, Literal

from pydantic import Field

from monitor.config.section import Items

Export = Literal[
    "npv",
    "fpr",
    "prevalence",
    "mcc",
    "balanced_accuracy",
    "majority_accuracy",
    "macro",
    "weighted",
    "roc_auc",
    "average_precision",
    "calibration_error",
    "all",
]
Exports = Items[Export]

Cost = Annotated[float, Field(ge=0)]
Costs = dict[str, dict[str, Cost]]  # By actual, then predicted class.
