"""The status page and the report in Chromium, on figures from a real daemon."""

import contextlib
import http.client
import http.server
import json
import re
import subprocess
import threading

import pytest
from playwright.sync_api import expect

from monitor.page import report_html
from tests.services import eventually
from tests.services.daemon import Daemon

MARKUP = '</script><img src=x onerror="alert(1)">&amp;#%'
KINDS = ["constructor", "__proto__", *(f"kind {n}" for n in range(48))]
TASKS = {
    "fraud": {
        "threshold": 0.5,
        "segments": ["region"],
        "windows": ["5m", "1h", "1d"],
        "alerts": [{"metric": "recall", "below": 0.9, "window": "1h", "model": "main"}],
    },
    "kinds": {"classes": KINDS},
    "fleet": {},
    "odd": {"classes": ["it's", MARKUP], "positive": MARKUP, "segments": ["region"]},
    "empty": {"classes": ["no", "it's"], "positive": "it's"},
}
# Score, label and how many. At 0.5 that is 60 hits, 40 misses, 20 false alarms and 880 passes.
SCORED = [(0.9, 1, 60), (0.7, 0, 20), (0.3, 1, 30), (0.2, 0, 80), (0.1, 1, 10), (0.05, 0, 800)]


def send(daemon, task, pairs):
    predictions = [{"id": n, **fields} for n, (fields, _) in enumerate(pairs)]
    labels = [{"id": n, "label": label} for n, (_, label) in enumerate(pairs)]
    assert daemon.post(task, "predictions", predictions)[1]["invalid"] == 0
    assert daemon.post(task, "labels", labels)[1]["invalid"] == 0


def get(daemon, path):
    return json.loads(daemon.request(f"/api/v1/{path}")[1])


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    running = Daemon(tmp_path_factory.mktemp("page"), TASKS).start()
    running.url = f"http://{running.address}/"
    try:
        fill(running)
        yield running
    finally:
        running.kill()


def fill(daemon):
    scored = [(score, label) for score, label, count in SCORED for _ in range(count)]
    main = {"model": "main", "version": "1"}
    region = {True: "north", False: "south"}
    send(
        daemon,
        "fraud",
        [(main | {"score": s, "region": region[s == 0.3]}, label) for s, label in scored],
    )
    rival = [{"id": n, "model": "rival", "prediction": y} for n, (_, y) in enumerate(scored)]
    daemon.post("fraud", "predictions", rival)
    daemon.post("fraud", "labels", {"id": "jane.doe", "label": "maybe", "card": "4111"})
    kinds = [({"prediction": kind}, kind) for kind in KINDS for _ in range(3)]
    send(daemon, "kinds", [*kinds, *[({"prediction": "constructor"}, "__proto__")] * 9])
    send(daemon, "fleet", [({"model": f"m{n}", "prediction": 0}, 0) for n in range(100)])
    names = {"model": MARKUP, "version": MARKUP, "region": MARKUP}
    send(daemon, "odd", [(names | {"prediction": MARKUP}, MARKUP)])
    eventually(lambda: "FIRING" in daemon.request("/")[1])


def section(page, name):
    return page.get_by_role("region", name=name, exact=True)


def cells(page, name):
    return section(page, name).locator("tbody td span")


def refresh(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_it_opens_on_the_model_that_is_firing_and_follows_links(daemon, visit):
    page = visit(daemon.url)
    expect(cells(page, "Confusion matrix")).to_have_text(["60", "40", "20", "880"])
    expect(section(page, "Alerts")).to_contain_text("recall of main version 1 for class 1 is 0.600")
    expect(section(page, "Recall")).to_contain_text("0.6000.502 to 0.691")
    expect(section(page, "Precision")).to_contain_text("0.750")
    expect(section(page, "By region").locator("tbody tr").first).to_contain_text("north300.000")
    expect(section(page, "Against rival")).to_contain_text("other is better")
    expect(page).to_have_title("1 firing · fraud · recallwatch")
    expect(page).to_have_url(f"{daemon.url}#task=fraud&model=main&version=1&window=1h")
    assert [url for url in page.asked if not url.startswith(daemon.url)] == []

    section(page, "Models").get_by_role("link", name="rival").click()
    expect(cells(page, "Confusion matrix")).to_have_text(["100", "0", "0", "900"])
    page.go_back()
    expect(cells(page, "Confusion matrix")).to_have_text(["60", "40", "20", "880"])
    page.goto(f"{daemon.url}#task=kinds&model=gone")
    expect(page.get_by_role("main")).to_contain_text("kinds has no model gone")


def test_the_slider_moves_the_matrix_and_outlasts_a_refresh(daemon, visit):
    page = visit(f"{daemon.url}#task=fraud&model=main")
    moved = cells(page, "With another threshold")
    expect(moved).to_have_text(["60", "40", "20", "880"])
    page.get_by_role("slider").press("ArrowLeft")
    expect(moved).to_have_text(["90", "10", "20", "880"])
    page.get_by_role("slider").evaluate("slider => slider.scrollIntoView({block: 'center'})")
    place = page.get_by_role("slider").bounding_box()["y"]

    daemon.post("fraud", "predictions", {"id": "late", "model": "newcomer", "prediction": 1})
    refresh(page)
    expect(section(page, "Models")).to_contain_text("newcomer")
    expect(page.get_by_role("slider")).to_be_focused()
    assert page.get_by_role("slider").bounding_box()["y"] == pytest.approx(place, abs=1)
    expect(moved).to_have_text(["90", "10", "20", "880"])
    expect(page).to_have_url(re.compile("threshold="))
    expect(cells(visit(page.url), "With another threshold")).to_have_text(["90", "10", "20", "880"])


def test_undefined_is_a_dash_and_a_gap(daemon, visit):
    def with_recalls(route):
        model = route.fetch().json()
        times = [f"2027-01-01T00:0{minute}:00Z" for minute in range(8)]
        recalls = [0.5, 0.6, None, 0.7, 0.8, None, 0.0]
        model["window"] |= {"start": times[0], "end": times[-1]}
        model["chunks"] = [
            {"start": start, "end": end, "pairs": 1, "recall": recall}
            for start, end, recall in zip(times, times[1:], recalls, strict=False)
        ]
        route.fulfill(json=model)

    page = visit(f"{daemon.url}#task=fleet")
    recall = section(page, "Recall")
    expect(recall.locator(".headline")).to_have_text("\N{EN DASH}")
    expect(recall.locator("circle")).to_have_count(0)
    expect(section(page, "Model")).to_contain_text("Partial window.")
    page.route("**/evaluation?*", with_recalls)
    refresh(page)
    three_runs = re.compile(r"^M[^LM]+L[^LM]+M[^LM]+L[^LM]+M[^LM]+$")
    expect(recall.locator("path.measured")).to_have_attribute("d", three_runs)
    for shown in ("00:06:00 0.000", "00:05:00 \N{EN DASH}", "00:04:00 0.800"):
        recall.get_by_role("img").press("ArrowLeft")
        expect(recall.locator(".readout")).to_contain_text(shown)
    page.unroute_all(behavior="ignoreErrors")


def test_it_says_when_the_figures_are_not_current(daemon, visit):
    page = visit(daemon.url)
    expect(page.get_by_role("status")).to_have_text("Live")
    page.route("**/api/**", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("Lost the daemon")  # With no nudge.
    expect(page.get_by_role("status")).to_have_text("Offline")
    expect(cells(page, "Confusion matrix").first).to_have_text("60")

    stale = get(daemon, "tasks")
    for task in stale["tasks"]:
        task["problem"] = "the counts are over 1m behind"
    page.unroute_all()
    page.route("**/tasks", lambda route: route.fulfill(json=stale))
    refresh(page)
    expect(page.get_by_role("main")).to_contain_text("not current: the counts are over 1m behind")
    expect(section(page, "Models")).not_to_contain_text("no alert")
    expect(page.get_by_role("alert")).to_be_empty()


def test_a_drop_is_shown_with_its_cause_and_leads_to_its_model(daemon, visit):
    tasks = get(daemon, "tasks")
    (alert,) = [alert for task in tasks["tasks"] for alert in task["alerts"]]
    alert |= {"alert": "recall_drop", "cause": {"kind": "segment", "summary": "It is the north."}}
    page = visit(f"{daemon.url}#task=fleet")
    page.route("**/tasks", lambda route: route.fulfill(json=tasks))
    refresh(page)
    expect(section(page, "Alerts")).to_contain_text("Likely cause: one segment. It is the north.")
    section(page, "Alerts").get_by_role("link").click()
    expect(section(page, "Model").get_by_role("heading", level=2)).to_have_text("main 1")


@pytest.mark.campaign
def test_a_hundred_models_can_be_filtered_and_walked_by_keyboard(daemon, visit):
    page = visit(f"{daemon.url}#task=fleet")
    rows = section(page, "Models").locator("tbody tr")
    expect(rows).to_have_count(100)
    page.get_by_role("searchbox").fill("M9")
    expect(rows).to_have_count(11)
    for key in [*["Tab"] * 4, "ArrowDown", "Enter"]:  # Past the three windows, into the list.
        page.keyboard.press(key)
    expect(section(page, "Model").get_by_role("heading", level=2)).to_have_text("m90")


def test_fifty_classes_fit_a_phone(daemon, visit):
    page = visit(f"{daemon.url}#task=kinds", viewport={"width": 360, "height": 740})
    matrix = section(page, "Confusion matrix")
    expect(matrix.locator("rect.right")).to_have_count(50)
    expect(matrix.locator("tbody tr")).to_have_text(["__proto__constructor9"])
    section(page, "Classes").get_by_role("button").first.click()
    expect(section(page, "Recall of __proto__").locator(".headline b")).to_have_text("0.250")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_users_text_stays_text(daemon, visit):
    page = visit(f"{daemon.url}#task=odd")
    section(page, "Models").locator("tbody a").click()
    expect(page.get_by_role("heading", name=f"{MARKUP} {MARKUP}")).to_be_visible()
    expect(section(page, "By region")).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)


def test_the_commands_on_an_empty_page_work(daemon, visit):
    page = visit(f"{daemon.url}#task=empty")
    commands = section(page, "Waiting for the first prediction").locator("pre")
    expect(commands).to_have_count(2)
    for command in commands.all_text_contents():
        subprocess.run(f"{command} --noproxy '*'", shell=True, check=True, capture_output=True)
    refresh(page)
    expect(cells(page, "Confusion matrix")).to_have_text(["1", "0", "0", "0"])
    expect(commands).to_have_count(0)


def test_rejections_give_the_cause_and_the_place_but_not_the_event(daemon, visit):
    rejected = section(visit(f"{daemon.url}#task=fraud"), "Rejected events")
    expect(rejected).to_contain_text('index 0 of a request label is "maybe"')
    assert not re.search("jane|4111", daemon.request("/api/v1/tasks/fraud/rejections")[1])


@contextlib.contextmanager
def prefixing_proxy(address, prefix):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            with contextlib.closing(http.client.HTTPConnection(address)) as upstream:
                upstream.request("GET", self.path.removeprefix(prefix), headers=self.headers)
                response = upstream.getresponse()
                self.send_response_only(response.status)
                for header in response.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(response.read())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}/"
        finally:
            server.shutdown()


@pytest.mark.campaign
def test_a_browser_signs_in_behind_a_proxy_under_a_prefix(daemon, visit):
    daemon.config["web"]["read_token"] = "let me in"
    daemon.reload()
    try:
        with prefixing_proxy(daemon.address, "/tools/watch") as url:
            page = visit(url, http_credentials={"username": "ann", "password": "let me in"})
            expect(cells(page, "Confusion matrix").first).to_have_text("60")
            assert [asked for asked in page.asked if not asked.startswith(url)] == []
            page.close()
    finally:
        del daemon.config["web"]["read_token"]
        daemon.reload()


def test_the_report_is_one_file_with_the_same_sections(daemon, visit, tmp_path):
    paths = ["fraud/evaluation?model=main", "odd/evaluation"]
    models = [get(daemon, f"tasks/{path}") for path in paths]
    for model in models:
        del model["window"]
        model["chunks"] = [model["total"] | {"start": None, "end": None}] * 3
    models[0]["alerts"][:0] = [models[0]["alerts"][0] | {"resolved": True}] * 3
    file = tmp_path / "report.html"
    report = {"models": models, "alerts": [], "inputs": [], "notes": [f"<!--<script>{MARKUP}"]}
    file.write_text(report_html(report), "utf-8")
    page = visit(file.as_uri())
    expect(cells(page, "Confusion matrix")).to_have_text(["60", "40", "20", "880"])
    expect(section(page, "Recall")).to_contain_text("chunk 3")
    states = section(page, "Alerts").locator(".badge:visible")
    expect(states).to_have_text(["critical", "resolved", "resolved"])
    expect(page.get_by_role("main")).to_contain_text(f"<!--<script>{MARKUP}")
    page.get_by_role("slider").press("Home")
    expect(cells(page, "With another threshold")).to_have_text(["100", "0", "900", "0"])
    section(page, "Models").locator("tbody a").last.click()
    expect(cells(page, "Confusion matrix")).to_have_text(["1", "0", "0", "0"])
    assert page.asked == [file.as_uri()]
