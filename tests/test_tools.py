"""The tool loop and the image tools."""

import json
from pathlib import Path

import pytest
from PIL import Image

import solvers
from pytest_tir.data.images import decode, encode
from pytest_tir.tools.image_tools import ImageTools
from pytest_tir.tools.loop import LAST_CALL
from pytest_tir.tools.toolbox import BadCall
from support import Raw, Say, answer_of, calling, error, event, output, read_results, read_summary


def test_an_agent_brightens_dark_pictures_to_count_them(project, server, mode):
    def agent(request):
        """It sees nothing below middle grey, as a person would not."""
        if request.images[-1].getextrema()[0][1] < 128 and len(request.tool_outputs) < 6:
            return calling(("adjust", {"image": len(request.images), "brightness": 2}))
        return str(solvers.count_circles(request.images[-1], threshold=100))

    project.tir("generate", "dark", "--per-task=8", "--seed=3", "--subsets=contrast")
    common = ("--dataset", "dark", "--no-gate")
    server.reply = lambda r: str(solvers.count_circles(r.images[-1], threshold=100))
    project.run(*common, "--run-dir", "alone")
    server.reply = agent
    result = project.run(*mode, *common, "--tools=image")
    assert [read_summary(run)["overall"]["accuracy"] for run in ("alone", "run")] == [0.25, 1]
    result.stdout.fnmatch_lines(["subset * turns * tool calls * used tools *", "contrast * 6/8 *"])
    images = [
        name
        for line in read_results("run").values()
        for turn in line["trajectory"]
        for call in turn["calls"]
        for name in call["images"]
    ]
    assert sorted(Path("run", name) for name in images) == sorted(Path("run").glob("trajectories/*/*"))
    project.thresholds("overall: 0.1")
    assert project.tir("compare", "alone", "run").ret == 4
    project.tir("compare", "alone", "run", "--allow-different-settings").stdout.fnmatch_lines(
        ["contrast * 25.0% * +75.0 *"]
    )


@pytest.mark.parametrize("args", [[], ["--no-stream"]])
def test_mistakes_are_told_to_the_model_and_the_sample_goes_on(project, server, args):
    calls = calling(
        ("flip", {"direction": "vertical"}), ("crop", '{"left": '), ("paint", {}), ("rotate", {"degrees": "x"})
    )
    calls.message["signature"] = "keep-me"
    server.reply = lambda r: answer_of(r.id) if r.tool_outputs else calls
    assert project.run("--tools=image", "--limit=1", *args).ret == 0
    last = next(request for request in reversed(server.requests) if request.tool_outputs)
    messages = last.body["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "tool", "tool", "tool", "user"]
    assert (messages[1]["signature"], messages[1]["tool_calls"][0]) == ("keep-me", calls.message["tool_calls"][0])
    assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in messages[1]["tool_calls"])
    assert [message["tool_call_id"] for message in messages[2:6]] == ["c0", "c1", "c2", "c3"]
    assert [said.startswith("Error") for said in last.tool_outputs] == [False, True, True, True]
    assert len(last.images) == 2


def test_streamed_calls_without_numbers(project, server):
    def call(id):
        return {"tool_calls": [{"id": id, "function": {"name": "rotate", "arguments": '{"degrees": 90}'}}]}

    server.reply = lambda r: (
        answer_of(r.id) if len(r.images) == 3 else Raw(200, iter([event(call("a")), event(call("b"), "stop")]))
    )
    assert project.run("--tools=image", "--max-turns=1").ret == 0


def test_after_the_last_turn_the_model_is_asked_once_for_its_answer(project, server):
    server.reply = lambda r: (
        answer_of(r.id) if r.id == 1 and r.parts[-1]["text"] == LAST_CALL else calling(("adjust", {}))
    )
    project.run("--tools=image", "--max-turns=3", "--limit=1")
    assert (server.asked.count(1), server.asked.count(2), server.requests[-1].body["tool_choice"]) == (4, 4, "none")
    assert [read_results("run")[id]["status"] for id in (1, 2)] == ["correct", "no_answer"]


def test_a_fault_in_a_later_turn_repeats_only_that_turn(project, server):
    def reply(request):
        turn = server.asked.count(request.id)
        return calling(("adjust", {})) if turn == 1 else error(500, "oops") if turn == 2 else answer_of(request.id)

    server.reply = reply
    assert (project.run("--tools=image").ret, len(server.asked)) == (0, 36)
    assert read_summary("run")["usage"]["completion_tokens"] == 240


def test_a_model_that_fills_its_context_is_truncated(project, server):
    server.reply = lambda r: (
        error(400, "maximum context length exceeded") if r.tool_outputs else calling(("adjust", {}))
    )
    project.run("--tools=image")
    assert read_summary("run")["statuses"] == {"truncated": 12}


def test_the_summary_says_when_no_tool_was_called(project, server):
    server.reply = lambda r: Say(answer_of(r.id))
    assert "never called a tool" in output(project.run("--tools=image"))


@pytest.fixture
def tools():
    image = Image.new("RGB", (200, 100), (40, 40, 40))
    image.paste((100, 0, 0), (0, 0, 20, 20))
    return ImageTools([encode(image)])


@pytest.mark.parametrize(
    ("name", "arguments", "size", "place", "colour"),
    [
        ("crop", {"left": -5, "top": 0, "right": 40, "bottom": 20, "zoom": 4}, (160, 80), (60, 60), (100, 0, 0)),
        ("rotate", {"degrees": 90}, (100, 200), (95, 5), (100, 0, 0)),
        ("flip", {"direction": "horizontal", "image": "image_1"}, (200, 100), (195, 5), (100, 0, 0)),
        ("adjust", {"brightness": 2}, (200, 100), (50, 50), (80, 80, 80)),
        ("adjust", {"contrast": 0}, (200, 100), (5, 5), (40, 40, 40)),
        ("grid", {"rows": 2, "columns": 2}, (200, 100), (100, 80), (255, 0, 0)),
    ],
)
def test_image_tools(tools, name, arguments, size, place, colour):
    image = decode(tools.call(name, arguments).pictures[0])
    assert (image.size, image.getpixel(place)) == (size, colour)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("crop", {"left": 300, "top": 0, "right": 400, "bottom": 9}),
        ("rotate", {"degrees": float("nan")}),
        ("grid", {"rows": 10**9, "columns": 1}),
        ("adjust", {"image": 2}),
        ("flip", {"direction": []}),
    ],
)
def test_bad_arguments(tools, name, arguments):
    with pytest.raises(BadCall):
        tools.call(name, arguments)
