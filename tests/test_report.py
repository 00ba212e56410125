"""The report in a real browser, and model text in every format."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from support import Say, answer_of, calling, error, output, program, task_of, write_dataset, wrong_answer_of

HOSTILE = '</script><script>window.ran=1</script><img src=x onerror="window.ran=1"><!--<script> \x1b[2J\x00\n::error::x'


@pytest.fixture
def open_report():
    executable = program("chromium", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-background-networking"])
        page, problems = browser.new_page(offline=True), []
        page.on("pageerror", lambda problem: problems.append(problem))
        page.on("console", lambda message: problems.append(message.text))
        page.on(
            "request",
            lambda request: (
                request.url.endswith("/report.html") or request.url.startswith("data:") or problems.append(request.url)
            ),
        )

        def visit(folder):
            page.goto(Path(folder, "report.html").absolute().as_uri())
            return page

        yield visit
        browser.close()
    assert problems == []


def test_the_report_shows_regressions_first_and_model_text_as_text(project, server, open_report):
    write_dataset(project.data, 90)
    project.run("--run-dir", "base")
    is_lost = lambda id: task_of(id) == "maze" and id > 50  # noqa: E731
    server.reply = lambda r: Say(
        f"{HOSTILE}\nAnswer: {(wrong_answer_of if is_lost(r.id) else answer_of)(r.id)}", message={"reasoning": HOSTILE}
    )
    project.run("--baseline=base", "--model", "<script>window.ran=1</script>")
    page = open_report("run")
    assert page.text_content("#verdict") == "fail"
    assert "maze: -43.3 points" in page.text_content("#reasons")
    assert (
        page.locator("svg .accuracy").count()
        == page.locator("svg .baseline").count()
        == page.locator("svg .floor").count()
        == 4
    )

    first = page.locator("article").first
    assert first.locator("h3").text_content() == "maze-52regressed"
    assert first.locator("section > pre").all_text_contents() == ["A", f"{HOSTILE}\nAnswer: B"]
    page.wait_for_function("() => document.querySelector('article img').naturalWidth === 32")
    assert page.evaluate("() => window.ran") is None

    page.click("#more")
    assert page.text_content("#count") == "Showing 50 of 90"
    page.select_option("#subset", "maze")
    page.select_option("#status", "correct")
    assert page.locator("article").count() == 17
    page.select_option("#status", "regressed")
    assert page.locator("article").count() == 13


def test_a_trajectory_is_shown_step_by_step(project, server, open_report):
    server.reply = lambda r: (
        answer_of(r.id) if r.tool_outputs else calling(("rotate", {"degrees": 90}), (HOSTILE, "{}"))
    )
    project.run("--tools=image")
    first = open_report("run").locator("article").first
    first.get_by_text("Turns with tools: 1").click()
    assert first.locator(".call").count() == 2
    assert Path("run", first.locator(".call a").get_attribute("href")).is_file()


def test_hostile_text_stays_text_in_the_terminal_markdown_and_xml(project, server):
    server.name = "[x](https://example.com) @team <b>|`"
    server.reply = lambda r: error(400, HOSTILE)
    shown = output(project.run("-rA", "--junitxml=junit.xml"))
    assert not {"\x1b", "\x00"} & set(shown)
    assert "\n::" not in shown
    assert len(ElementTree.parse("junit.xml").findall(".//error")) == 13
    outside_code = "".join(Path("run/summary.md").read_text().replace("`` <b>|`', ``", "").split("`")[::2])
    assert not any(markup in outside_code for markup in ("<", "](", "@team"))
