"""The flags that set a key of a task. `init` and `report` each take some of them."""

from typing import NamedTuple


class Flag(NamedTuple):
    place: str  # The key, as a dotted path from the top of the task.
    metavar: str
    meaning: str
    is_list: bool = False


FLAGS = {
    "--id": Flag("predictions.fields.id", "FIELD", "the id; repeat it for several fields", True),
    "--prediction": Flag("predictions.fields.prediction", "FIELD", "the predicted class"),
    "--score": Flag(
        "predictions.fields.score", "FIELD", "the score, if not in score_CLASS columns"
    ),
    "--time": Flag("predictions.fields.time", "FIELD", "when the prediction was made"),
    "--model": Flag("predictions.fields.model", "FIELD", "the model's name"),
    "--version": Flag("predictions.fields.version", "FIELD", "the model's version"),
    "--label": Flag("labels.fields.label", "FIELD", "the true class"),
    "--label-id": Flag("labels.fields.id", "FIELD", "the labels' id", True),
    "--label-time": Flag("labels.fields.time", "FIELD", "when the label came"),
    "--segment": Flag("segments", "FIELD", "also score each of its values; may be repeated", True),
    "--classes": Flag("classes", "A,B", "the classes"),
    "--positive": Flag("positive", "CLASS", "the positive one of two classes"),
    "--threshold": Flag("threshold", "SCORE", "the score from which a prediction is positive"),
    "--horizon": Flag("horizon", "SPAN", "how late a label can come, like 30d"),
}
FIELD_FLAGS = [name for name, flag in FLAGS.items() if flag.metavar == "FIELD"]
FLAG_FOR = {flag.place: name for name, flag in FLAGS.items()}
