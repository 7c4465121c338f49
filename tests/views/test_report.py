"""The report's reckoning, and then the page in a real browser."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.core import events, steps
from orchestrator.core.work import Check, Commit, Work
from orchestrator.system.git.repository import Repository
from orchestrator.views.report import diff_view, findings, layout, timeline
from orchestrator.views.report.page import render
from tests.screens import assert_fits_every_screen
from tests.simulation import FAILED
from tests.views.journals import HOSTILE, Recorded, finding, many, task

EMPTY = Check(outcome="empty")
SPEC = f"- **R1** One\n- **R2** Two {HOSTILE}\n- **R3** Three\n- **R4** Four\n"


def troubled(folder):
    """One task of each fate."""

    def outcome(step):
        match step.type, step.task, step.round:
            case "review", "fixed", 0:
                return finding(f"Fixed {HOSTILE}", detail=HOSTILE)
            case "review", "parked", _:
                return finding("Slow")
            case "review", "minor", _:
                return finding("Odd name", "minor")
            case "review", "skipped", _:
                return finding("Loses data", "critical")
            case "verify", "red", _:
                return steps.Checked(check=FAILED.replace(output=HOSTILE))

    tasks = [
        task("fixed", title=HOSTILE, requirements=("R1", "R2")),
        task("parked", requirements=("r01",)),
        task("minor", "fixed"),
        task("skipped"),
        task("red", requirements=("R2",)),
        task("held", "red", requirements=("R3",)),
    ]
    run = Recorded(folder, tasks, unpriced=("p/large",))
    run.record(events.SpecApproved(digest="", text=SPEC))
    run.play(outcome).record(events.Skipped(task="skipped"))
    return run


def test_the_critical_path_is_the_slow_chain_and_a_pause_is_left_out(tmp_path):
    run = Recorded(tmp_path, [task("quick"), task("slow"), task("last", "quick", "slow")])
    run.play(
        lambda step: step.type == "verify" and step.task == "slow" and steps.Checked(check=FAILED),
        until=lambda: run.step_of("slow").round == 1,
    )
    run.now += 10
    run.record(events.Paused(kind="stopped", text=""))
    run.now += 86_400
    run.record(events.Resumed())
    run.play()

    chart = timeline.Timeline(run.view())

    edits = [(span.step.task, span.step.round) for span in chart.path if span.step.type == "implement"]
    assert edits == [("slow", 0), ("slow", 1), ("last", 0)]
    assert chart.seconds < 600 and [length for _, length in chart.pauses] == ["24h00m"]
    assert sum(bar.width for bar in chart.critical) == pytest.approx(100)


def test_a_finding_that_goes_away_with_no_change_is_not_called_fixed(tmp_path):
    def outcome(step):
        if step.type == "implement" and step.round:
            return steps.Edited(work=step.start)
        return finding("Mistaken") if step.type == "review" and not step.round else None

    run = Recorded(tmp_path, [task("1")]).play(outcome)
    assert [each.resolution for each in findings.histories(run.view())] == ["withdrawn"]


@settings(max_examples=40)
@given(st.lists(st.sets(st.integers(0, 79), max_size=3), max_size=80))
def test_any_graph_shows_exactly_its_needs_and_no_two_arrows_overlap(wanted):
    needs = {str(n): sorted({str(each % n) for each in some}) if n else [] for n, some in enumerate(wanted)}

    graph = layout.GraphLayout(needs)

    drawn = [
        (source, target) for arrow in graph.arrows for source in arrow.sources for target in arrow.targets
    ]
    assert sorted(drawn) == sorted((need, name) for name, direct in graph.needs.items() for need in direct)
    taken = [
        (arrow.column, row)
        for arrow in graph.arrows
        for row in range(graph.rows[arrow.sources[0]], graph.rows[arrow.targets[-1]])
    ]
    assert len(taken) == len(set(taken))


def test_a_huge_file_is_cut_and_the_files_beside_it_are_whole(tmp_path):
    repository = Repository.create(tmp_path)
    old = repository.tree_of({"old name.txt": b"same\n" * 9, "z.py": b"-- a\nb"})
    files = {"big.lock": b"line\n" * 100_000, "new é.txt": b"same\n" * 9, "p.png": b"\0", "z.py": b"++ a\nb"}
    new, missing = repository.tree_of(files), "1" * 40

    diffs = repository.diffs([(missing, new), (old, new), (old, missing), (new, old)])
    big, renamed, image, code = diff_view.DiffRenderer(1).files(diffs[old, new])

    assert diffs == {(old, new): repository.diff(old, new), (new, old): repository.diff(new, old)}
    shown = big.html.count("<ins")
    assert 0.99 * diff_view.DIFF_LIMIT < shown * len("+line\n") <= diff_view.DIFF_LIMIT
    assert big.added == shown + big.lines_cut == 100_000
    assert (renamed.path, renamed.notes) == ("new é.txt", ["rename from old name.txt"])
    assert image.notes == ["new file", "binary file"]
    assert (code.path, code.added, code.removed, code.lines_cut) == ("z.py", 1, 1, 0)


@pytest.fixture
def show(browser, tmp_path):
    """Open a run's report. It may fetch nothing, and may log no error."""
    page, trouble = browser.new_page(), []
    file = tmp_path / "report.html"
    page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))
    page.on("console", lambda message: trouble.append(message.text))

    def open_report(run):
        file.write_text(render(run.view()), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield open_report
    page.close()
    assert not trouble


def rows(page, within):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
    return page.locator(f"{within} tbody tr:not(.more)").evaluate_all(cells)


def test_a_troubled_cycle_is_told_truly_and_its_text_stays_text(show, tmp_path):
    run = troubled(tmp_path)
    page = show(run)

    assert page.inner_text("#verdict") == "Blocked"
    assert "3 of 6" in page.inner_text("header") and "1 blocked, 1 held back, 1 skipped" in page.inner_text(
        "header"
    )
    assert [row[1].split("\n")[0] for row in rows(page, "#tasks-section")] == [
        "landed", "landed", "landed", "skipped", "blocked", "held back by red",
    ]  # fmt: skip
    fates = {row[0].split()[0]: row[4].split() for row in rows(page, "#findings-section")}
    assert {title: fate[0] for title, fate in fates.items()} == {
        "Fixed": "fixed", "Slow": "parked", "Odd": "deferred", "Loses": "open", "The": "open",
    }  # fmt: skip
    assert fates["Slow"] == ["parked", "So", "be", "it."]

    dispatches = run.journal.dispatches("c")
    assert page.inner_text("#cost") == f"${sum(each.usage.cost for each in dispatches):.2f} + unknown"
    assert [row[4] for row in rows(page, "#cost-by-model") if row[0] == "p/large"] == ["unknown"]
    for table in ("task", "role", "model"):
        assert sum(int(row[2]) for row in rows(page, f"#cost-by-{table}")) == len(dispatches)

    traces = rows(page, "#requirements-section")
    assert [row[2] for row in traces] == ["landed", "partly landed", "not landed", "no task cites it"]
    assert "Title parked " + run.progress.tasks["parked"].landed_commit[:10].strip() in traces[0][4]

    red = page.locator("#tests-section tr", has_text="red · Title red")
    red.locator("summary").first.click()
    assert (
        "not landed" in red.inner_text()
        and "</pre></style>{{ 7*7 }}" in red.locator("pre").first.inner_text()
    )
    assert page.locator("img, main script").count() == 0 and "<img src=x" in page.inner_text("#node-task-0")
    assert not {"\x1b", "\x07", "\u202e"} & set(page.content())

    page.click("#node-task-4")
    page.wait_for_selector("tbody:target .rounds")
    assert page.inner_text("tbody:target").startswith("red · Title red")
    assert "red · Title red is blocked" in page.inner_text("#caveats")
    assert "orchestrate retry red" in page.inner_text("#next .command")

    page.click("#tasks-section th:has-text('Fix rounds') button")
    fix_rounds = [int(row[2] or 0) for row in rows(page, "#tasks-section")]
    assert fix_rounds == sorted(fix_rounds, reverse=True) and fix_rounds[0] > 1

    assert_fits_every_screen(page, "troubled")


def test_a_retried_task_keeps_its_earlier_rounds_and_shows_its_diff_as_text(show, tmp_path):
    run = Recorded(tmp_path, [task("1"), task("2")])
    repository = Repository(tmp_path)

    def trouble(step):
        if (step.type, step.task) == ("verify", "2"):
            return steps.Checked(check=FAILED)
        return finding("Loses data", "critical", detail="On a full disk.") if step.type == "review" else None

    def commit(code):
        return Commit(commit=str(len(code)), tree=repository.tree_of({"<img src=x>.py": code.encode()}))

    def with_real_trees(event, record=run.record):
        if isinstance(event, events.Started) and (event.step.type, event.step.task) == ("land", "1"):
            work = Work(base=commit("a = 1\n"), head=commit(f"def a():\n    # {HOSTILE}\n"))
            event = events.Started(step=event.step.replace(work=work))
        record(event)

    run.record = with_real_trees
    run.play(trouble)
    before = [row[2] for row in rows(show(run), "#tasks-section")]
    for name in "12":
        run.record(events.Retried(task=name, note="Try again."))
    page = show(run.play())

    after = rows(page, "#tasks-section")[:2]
    assert all(row[1].endswith("retried 1 time") for row in after)
    assert page.locator(".node.landed").count() == 2
    assert all(int(row[2]) >= int(earlier) > 1 for row, earlier in zip(after, before, strict=True))
    in_order = ("Loses data", "On a full disk.", "fix round 1", "blocked", "Try again.", "review passed")
    assert re.search(".*".join(in_order), page.text_content("#task-0 .rounds"), re.S)
    assert [row[4].split()[0] for row in rows(page, "#findings-section")] == ["fixed", "fixed"]

    assert page.inner_text("#task-0 .file b") == "<img src=x>.py"
    assert page.inner_text("#task-0 del") == "a = 1" and page.inner_text("#task-0 ins .keyword") == "def"
    assert "<img src=x onerror" in page.inner_text("#task-0 .comment") and not page.locator("img").count()
    assert "no longer holds these commits" in page.inner_text("#task-1")
    assert "1 file +2 −1" in page.inner_text("#built")
    assert_fits_every_screen(page, "retried")


def test_the_page_follows_the_cycle_from_in_flight_to_abandoned(show, tmp_path):
    def no_tests(step):
        return steps.Checked(check=EMPTY) if step.type == "verify" else None

    run = Recorded(tmp_path, [task("1"), task("2", "1"), task("3", "2")], baseline=EMPTY)
    run.play(no_tests, until=lambda: run.progress.tasks["1"].finished)

    def told():
        page = show(run)
        assert "Unverified" in page.inner_text(".figures")
        return [page.inner_text("#verdict"), *(row[1] for row in rows(page, "#tasks-section"))]

    unverified = "landed, unverified (no tests yet)"
    with run.running():
        assert told() == ["Running", unverified, "implementing", "waits for 2"]
    assert told() == ["Stopped", unverified, "begun", "waits for 2"]
    run.record(events.Closed(how="abandon", text="Abandoned the cycle."))
    assert told() == ["Abandoned", unverified, "left unfinished", "never begun"]

    run.journal.append([("d", events.Opened(id="d", title="An idea", state="design"))])
    assert "No plan has been approved" in show(run).inner_text("main")


def test_two_hundred_tasks_fit_the_page_in_light_and_dark_and_on_a_phone(show, tmp_path):
    page = show(Recorded(tmp_path, many(200)).play())

    assert page.locator(".node.landed").count() == page.locator(".timeline a").count() == 200
    assert page.inner_text("#node-task-199 b") == "200 · Title 200"
    bars = page.locator("#critical-path i").evaluate_all(
        "bars => bars.map(bar => parseFloat(bar.style.width))"
    )
    assert sum(bars) == pytest.approx(100, abs=0.5)
    assert_fits_every_screen(page, "two-hundred")
