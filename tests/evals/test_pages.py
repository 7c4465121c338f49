import base64
import json
import os
import re
import socket
import subprocess
import sys
import webbrowser
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import httpx
import pytest

from orchestrator.evals import optimize, queries, review, viewer
from orchestrator.evals.chat_tools import TOOLS
from orchestrator.evals.query_editor import QueryEditor
from orchestrator.system import page_server
from tests.evals.samples import labelled, make_run, make_skill, write_json
from tests.screens import assert_fits_every_screen
from tests.world import wait_for

HOSTILE = '\n</pre></textarea></script><img src=x onerror="alert(1)"> {{ 7 * 7 }} é'
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture
def iteration(tmp_path):
    make_run(tmp_path / "w/iteration-1/eval-1/with_skill", [0, 0], "The first try.")
    remark = {"run_id": "eval-1-with_skill", "feedback": "Too vague."}
    write_json(tmp_path / "w/iteration-1/feedback.json", {"reviews": [remark]})
    folder = tmp_path / "w/iteration-2"
    outputs = make_run(folder / "eval-1/with_skill", [1, 1], HOSTILE) / "outputs"
    make_run(folder / "eval-1/old_skill", [1, 0])
    write_json(folder / "eval-1/eval_metadata.json", {"eval_id": 1, "prompt": HOSTILE})
    (outputs / "picture.png").write_bytes(base64.b64decode(PIXEL))
    (outputs / "drawing.svg").write_text("<svg onload='alert(1)'/>")
    (outputs / "leak.txt").symlink_to(write_json(tmp_path / "secret", "TOP SECRET"))
    return folder


def serve(cli, *arguments):
    done = cli("eval", "review", *arguments, "--port", 0)
    assert done.returncode == 0, done.stderr
    return re.search(r"http://\S+", done.stdout)[0]


def downloaded(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def test_a_review_shows_both_sides_and_saves_feedback(cli, page, iteration, viewers):
    page.goto(serve(cli, "w"))
    new, old = page.locator(".card").all()

    assert (
        new.bounding_box()["y"] == old.bounding_box()["y"] and new.locator("h3").inner_text() == "with_skill"
    )
    assert new.locator("pre").first.text_content() == HOSTILE
    assert new.locator("img").evaluate("image => image.naturalWidth") == 1
    assert "<svg onload" in new.inner_text() and "TOP SECRET" not in page.content()
    assert old.locator(".grade").last.inner_text().split() == ["fail", "Check", "2", "Seen", "2"]
    assert "+50 points" in page.inner_text("#benchmark") and (iteration / "benchmark.md").exists()
    new.locator(".previous summary").click()
    assert "The first try." in new.inner_text() and "Too vague." in new.inner_text()
    assert_fits_every_screen(page, "eval-review", "html")

    new.locator("textarea").fill(HOSTILE)
    page.get_by_text("Saved.", exact=True).wait_for()
    page.reload()
    assert new.locator("textarea").input_value() == HOSTILE
    old.locator("textarea").fill("Worse.")
    page.click("#finish")
    page.get_by_text("Finished.").wait_for()
    saved = json.loads((iteration / "feedback.json").read_text("utf-8"))
    said = {each["run_id"]: each["feedback"] for each in saved["reviews"]}
    assert (saved["status"], said) == (
        "complete",
        {"eval-1-with_skill": HOSTILE, "eval-1-old_skill": "Worse."},
    )

    assert "Stopped 1 viewer" in cli("eval", "review", "--stop").stdout
    old.locator("textarea").fill("Typed too late.")
    assert "Typed too late." in downloaded(page, "#finish").read_text("utf-8")


def test_neither_another_site_nor_one_without_the_secret_can_post_or_read(cli, page, iteration, viewers):
    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()

    address = serve(cli, iteration)
    body = json.dumps({"reviews": [{"run_id": "x", "feedback": "Planted."}]})
    with HTTPServer(("127.0.0.1", 0), OtherSite) as other:
        Thread(target=other.handle_request, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
    page.evaluate(
        "([to, body]) => fetch(to, {method: 'POST', mode: 'no-cors', body})", [f"{address}api/feedback", body]
    )

    with httpx.Client(
        base_url=address, headers={"content-type": "application/json"}, trust_env=False
    ) as client:
        assert client.post("api/feedback", content=body, headers={"origin": "null"}).status_code == 403
        assert client.get("", headers={"host": "rebound.test"}).status_code == 403
        root = address.rsplit("/", 2)[0]
        for guess in ("/", "/api/feedback", f"/{'A' * 32}/", "//api/feedback", "/%C3%A9/"):
            assert client.get(root + guess).status_code == 403
            assert client.post(root + guess, content=body).status_code == 403
        assert client.post("api/feedback", content="[1]").status_code == 400
        assert client.get("api/feedback").json()["reviews"] == []
    assert not (iteration / "feedback.json").exists()


def test_a_tab_left_open_cannot_write_to_the_next_iteration(cli, page, iteration, viewers):
    page.goto(address := serve(cli, "w/iteration-1", "--allow-partial"))
    cli("eval", "review", "--stop")
    assert cli("eval", "review", "w", "--port", httpx.URL(address).port).returncode == 0

    page.fill("textarea", "About the first iteration.")

    page.get_by_text("Not saved.").wait_for()
    assert not (iteration / "feedback.json").exists()
    assert "About the first iteration." in downloaded(page, "#finish").read_text()


def test_typing_without_a_pause_survives_a_reload_and_leaving(cli, page, iteration, viewers):
    def saved():
        return review.feedback(iteration).model_dump_json()

    page.goto(serve(cli, "w"))
    box = page.locator("textarea").first
    box.press_sequentially("No pause at all.")
    page.reload()
    assert box.input_value() == "No pause at all."
    page.get_by_text("Saved.", exact=True).wait_for()
    assert "No pause at all." in saved()

    box.fill("Last words.")
    page.goto("data:text/html,elsewhere")
    wait_for(lambda: "Last words." in saved())


def test_a_browser_is_given_the_secret_in_a_private_file(cli, page, iteration, viewers, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", (opened := []).append)
    page_server.open_in_browser(address := serve(cli, "w"))

    page.goto(opened[0])
    page.wait_for_selector("#finish")
    assert page.url == address and address.split("/")[-2] not in opened[0]
    assert os.stat(httpx.URL(opened[0]).path).st_mode & 0o077 == 0


def test_only_our_own_viewer_is_ever_stopped(cli, iteration, viewers, tmp_path):
    def call(name, **arguments):
        return json.loads(TOOLS[name].run(TOOLS[name].arguments(**arguments), tmp_path))

    address = call("skill_serve_review", workspace="w", port=0)["url"]
    assert call("skill_stop_review", workspace="w/iteration-1") == {"stopped": 0}
    assert httpx.get(address, trust_env=False).status_code == 200
    assert call("skill_stop_review", workspace="w") == {"stopped": 1}
    with socket.socket() as probe:
        wait_for(lambda: probe.connect_ex(("127.0.0.1", httpx.URL(address).port)))

    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        viewer._lock(iteration).write_text(str(bystander.pid))  # as if it had been given the old pid
        assert "No viewer" in cli("eval", "review", "--stop").stdout and bystander.poll() is None
        bystander.communicate(b"\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("eval", "review", "w", "--port", taken.getsockname()[1])
    assert done.returncode == 2 and "Choose another" in done.stderr


def test_unpaired_runs_are_listed_and_a_static_page_stands_alone(cli, page, iteration, tmp_path):
    make_run(iteration / "eval-2/with_skill", [1])
    make_run(iteration / "eval-3/without_skill/run-1", [1])

    refused = cli("eval", "review", "w", "--static", "r.html")
    assert refused.returncode == 1 and not (tmp_path / "r.html").exists()
    assert (
        "eval-2 has no without_skill or old_skill" in refused.stderr
        and "eval-3 has no with_skill" in refused.stderr
    )

    assert cli("eval", "review", "w", "--static", "r.html", "--allow-partial").returncode == 0
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((tmp_path / "r.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.fill('[name="eval-2-with_skill"]', "Good.")
    assert json.loads(downloaded(page, "#finish").read_text())["reviews"][2]["feedback"] == "Good."


def test_queries_can_be_edited_and_read_back(page, tmp_path):
    path = write_json(tmp_path / "q.json", labelled([HOSTILE, "drop me"], ["flip me"]))
    editor = QueryEditor(path=path, skill_name=HOSTILE, description=HOSTILE)
    (tmp_path / "q.html").write_text(editor.page(served=False), "utf-8")
    page.goto((tmp_path / "q.html").as_uri())

    page.locator("tbody select").last.select_option("true")
    page.locator("tbody .remove").nth(1).dblclick()
    page.click("#add")
    page.keyboard.type("a new one")
    page.locator("tbody select").last.select_option("false")
    page.click("#add")

    assert page.inner_text("[role=status]") == "2 should load it, 1 should not"
    edited = [each.model_dump() for each in queries.read(downloaded(page, "#download"))]
    assert edited == labelled([HOSTILE, "flip me"], ["a new one"])


def test_the_query_editor_saves_in_place_only_what_can_be_read_back(cli, page, tmp_path, viewers):
    first, second = labelled(["one"], ["two"])
    first["expected_tools"] = ["it's"]
    path = make_skill(tmp_path, triggers=[first, second]) / "evals/triggers.json"
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(re.search(r"http://\S+", cli("eval", "generate", path.parent.parent, "--edit").stdout)[0])
    box, remove = page.locator("tbody textarea").last, page.locator("tbody .remove")
    assert remove.first.bounding_box()["x"] + remove.first.bounding_box()["width"] <= 390
    assert_fits_every_screen(page, "eval-queries", "html")
    assert (tmp_path / "pruning-workspace").stat().st_mode & 0o077 == 0

    def refuses(reason):
        return reason in page.inner_text("[role=status]") and all(
            map(page.is_disabled, ("#save", "#download"))
        )

    box.fill(" one\x1c")
    assert refuses("both labels")
    box.fill("x" * 50_001)
    assert refuses("50000 characters")
    box.fill("three")
    remove.first.click()
    remove.last.click()
    assert refuses("at least one")
    for _ in range(2):
        page.get_by_text("Undo").first.click()
    page.dblclick("#save")
    page.get_by_text("Saved.", exact=True).wait_for()
    assert json.loads(path.read_text()) == [first, {**second, "query": "three"}]

    page.reload()
    write_json(path, [first])
    page.click("#save")
    page.get_by_text("The file has changed").wait_for()
    assert json.loads(path.read_text()) == [first]


def test_the_report_of_the_other_tools_loop(page, tmp_path):
    def entry(number, description, triggers):
        row = {
            "should_trigger": True,
            "trigger_rate": triggers / 3,
            "triggers": triggers,
            "runs": 3,
            "pass": triggers > 1,
        }
        counts = {"passed": int(triggers > 1), "failed": int(triggers < 2), "total": 1}
        sides = {f"{side}_{name}": value for side in ("train", "test") for name, value in counts.items()}
        results = {"train_results": [{**row, "query": "seen"}], "test_results": [{**row, "query": HOSTILE}]}
        return {"iteration": number, "description": description, **sides, **results}

    loop = {"original_description": "Old.", "best_description": HOSTILE, "best_score": "1/1"}
    write_json(tmp_path / "loop.json", {**loop, "history": [entry(1, "Old.", 0), entry(2, HOSTILE, 3)]})
    (tmp_path / "r.html").write_text(optimize.report_page(optimize.read(tmp_path / "loop.json")), "utf-8")
    page.goto((tmp_path / "r.html").as_uri())

    assert page.text_content("#best p") == HOSTILE and "Test 1/1" in page.inner_text("#best")
    assert page.locator("#test td").all_inner_texts() == ["load", "✗ 0/3", "✓ 3/3"]
    assert "passes more test queries than iteration 1 (1 against 0)" in page.inner_text("#why")
    assert_fits_every_screen(page, "eval-optimize", "html")
