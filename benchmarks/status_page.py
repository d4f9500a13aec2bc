"""The status page in Chromium, from its first request to its first plot."""

import random
import statistics

from benchmarks.measure import fresh_daemon
from tests.services.chromium import open_chromium

IDS = 1000
WHEN_PAINTED = """() => new Promise((done) => {
  const check = () => document.querySelector(".trend")
    ? setTimeout(() => done(performance.now()))
    : requestAnimationFrame(check);
  requestAnimationFrame(check);
})"""


def fill(daemon, models, classes):
    draw = random.Random(0)
    truth = [draw.randrange(classes) for _ in range(IDS)]
    daemon.post("fraud", "labels", [{"id": n, "label": label} for n, label in enumerate(truth)])
    for model in range(models):
        guesses = [label if draw.random() < 0.8 else draw.randrange(classes) for label in truth]
        events = [
            {
                "id": n,
                "model": f"m{model}",
                "prediction": guess,
                "score": (guess % 2 + draw.random()) / 2,
            }
            for n, guess in enumerate(guesses)
        ]
        assert daemon.post("fraud", "predictions", events)[1]["accepted"] == IDS


def time_load(browser, daemon, models):
    with browser.new_context() as context:
        tab = context.new_page()
        tab.goto(f"http://{daemon.address}/", wait_until="commit")
        load_ms = tab.evaluate(WHEN_PAINTED)
        assert tab.locator(".fleet tbody tr").count() == models
        return load_ms


def page(_broker, _topics, runs):
    """Loading the status page, with nothing cached."""
    with open_chromium() as browser:
        for models, classes in ((100, 2), (100, 50)):
            with fresh_daemon({"classes": list(range(classes))}) as daemon:
                fill(daemon.start(), models, classes)
                times_ms = [time_load(browser, daemon, models) for _ in range(runs)]
            print(
                f"{models} models of {classes} classes: {statistics.median(times_ms):,.0f} ms "
                f"({min(times_ms):,.0f} to {max(times_ms):,.0f})"
            )
