"""Baselines, early stopping, calibration, shards, remote workers and the CI script."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import execnet
import pytest
import yaml

from support import (
    ROOT,
    answer_of,
    closed_port,
    error,
    output,
    program,
    read_results,
    read_summary,
    record,
    scores,
    task_of,
    write_dataset,
    wrong_answer_of,
)


def wrong_where(is_wrong):
    return lambda r: wrong_answer_of(r.id) if is_wrong(r.id) else answer_of(r.id)


@pytest.fixture
def base(project, server):
    write_dataset(project.data, 90)
    project.thresholds("overall: 0.1")
    server.reply = wrong_where(lambda id: id % 10 == 0)
    assert project.run("--run-dir", "base").ret == 0
    server.requests.clear()


def test_a_drop_in_one_subset_is_caught(project, server, base, mode):
    server.reply = wrong_where(lambda id: id % 10 == 0 or (task_of(id) == "maze" and id < 40))
    result = project.run(*mode, "--baseline", "base")
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        ["maze * 90.0% * -40.0 * to * 12 * 0 *", "- maze: -40.0 points against the baseline (12 lost, 0 gained)*"]
    )
    compared = project.tir("compare", "base", "run")
    assert (compared.ret, compared.outlines[-3:]) == (1, result.outlines[-3:])
    assert project.tir("compare", "run", "base").ret == 0
    project.thresholds("baseline: {tolerance: 30%}")
    assert project.tir("compare", "base", "run").ret == 0


def test_noise_is_no_drop(project, server, base):
    server.reply = wrong_where(lambda id: id % 10 == 1 or id == 2)
    shutil.copy(ROOT / "thresholds.yaml", project.path)
    assert (project.run("--baseline", "base").ret, read_summary("run")["verdict"]) == (2, "inconclusive")
    project.thresholds("baseline: {margin: 15%}")
    assert project.tir("compare", "base", "run").ret == 0


@pytest.mark.parametrize(
    ("earlier", "message"),
    [
        (["--limit=5"], "lacks 75 of the selected samples"),
        (["--token-budget=100", "--concurrency=1"], "is incomplete"),
        (["--max-pixels=5000"], "--max-pixels was 5000"),
        (["--tools=image"], "--tools was 'image'"),
    ],
)
def test_an_unfit_baseline_is_refused_before_any_request(project, server, mode, earlier, message):
    write_dataset(project.data, 90)
    project.run("--run-dir", "base", *earlier)
    server.requests.clear()
    result = project.run(*mode, "--baseline", "base")
    assert (result.ret, server.requests) == (4, [])
    assert message in output(result)


def test_a_baseline_on_other_data_is_refused_even_when_settings_may_differ(project, base):
    assert project.run("--baseline=base", "--max-tokens=9", "--allow-different-settings").ret == 0
    write_dataset(project.data, [record(id) for id in range(101, 113)])
    assert "is on other data" in output(
        project.run("--baseline=base", "--allow-different-settings", "--run-dir", "new")
    )


def test_old_rules_do_not_look_like_a_change(project, base):
    flattered = [line | {"score": 1, "rule_score": 1, "status": "correct"} for line in read_results("base").values()]
    Path("base/samples.jsonl").write_text("\n".join(map(json.dumps, flattered)))
    Path("base/run.json").write_text(json.dumps(read_summary("base") | {"scorer_version": 1}))
    project.run("--baseline=base")
    assert read_summary("run")["overall"]["change"]["lost"] == 0


def test_another_judge_does_not_look_like_a_change(project, server, start_server):
    write_dataset(project.data, 60)
    project.thresholds("overall: 0.1")
    server.reply = lambda r: answer_of(r.id) if r.id % 2 else "It is what it seems."
    judge = ["--judge-model=j", "--judge-api-url", start_server().url]
    project.run("--run-dir", "base", *judge)
    assert read_summary("base")["overall"]["accuracy"] == 1
    result = project.run("--baseline=base")
    assert (result.ret, "compared by rules alone" in output(result)) == (0, True)
    judge[-1] = start_server(lambda r: "NOT_FOUND").url
    assert project.run("--baseline=base", "--run-dir", "same", *judge).ret == 1


@pytest.mark.parametrize("args", [[], ["-n", "4"]], ids=["pool", "xdist"])
def test_garbage_is_rejected_early(project, server, args):
    write_dataset(project.data, [record(id, image_1="data/one.png") for id in range(1, 1216)])
    project.thresholds("overall: 0.01")
    server.reply = wrong_where(lambda id: id % 5 > 1)
    project.run("--run-dir", "base")
    server.requests.clear()
    server.reply = lambda r: "zxcv qwer"
    result = project.run(*args, "--baseline=base", "--stop-early")
    assert (result.ret, read_summary("run")["verdict"]) == (1, "fail")
    assert len(server.requests) <= 120
    assert "stopped early" in read_summary("run")["reasons"][-1]


def test_stopping_early_never_passes_early(project, server, base):
    assert (project.run("--baseline=base", "--stop-early").ret, len(server.asked)) == (0, 90)


def test_calibrated_floors_pass_the_good_and_fail_the_bad(project, server, base):
    assert project.tir("calibrate", "base", "-o", "thresholds.yaml").ret == 4
    assert project.tir("calibrate", "base", "-o", "thresholds.yaml", "--force").ret == 0
    server.reply = wrong_where(lambda id: id % 10 == 3)
    assert project.run().ret == 0
    server.reply = wrong_where(lambda id: id % 2)
    assert project.run("--run-dir", "worse").ret == 1


@pytest.fixture
def shards(project, server, mode):
    server.reply = wrong_where(lambda id: task_of(id) == "maze")
    for index in (1, 2, 3):
        assert project.run(*mode, f"--shard={index}/3", "--run-dir", f"s{index}").ret == 0
    return ["s1", "s2", "s3"]


def test_merged_shards_equal_a_single_run(project, server, shards):
    assert (sorted(server.asked), read_summary("s1")["verdict"]) == (list(range(1, 13)), "measured")
    assert project.tir("merge", *shards, "--run-dir=merged", "--junitxml=merged.xml").ret == project.run().ret == 1
    merged, single = read_summary("merged"), read_summary("run")
    assert scores("merged") == scores("run")
    assert all(merged[key] == single[key] for key in ("verdict", "partial", "overall", "subsets", "checks"))
    assert len(ElementTree.parse("merged.xml").findall(".//failure")) == 1


def test_shards_that_do_not_make_a_whole(project, shards):
    missing = project.tir("merge", "s1", "s3")
    assert (missing.ret, "missing: shard 2/3" in output(missing)) == (2, True)
    assert project.tir("merge", *shards, "s1").ret == 4
    for number, change in enumerate((["--model", "other"], ["--temperature=1"], ["--limit=2"])):
        project.run("--shard=2/3", "--run-dir", f"odd{number}", *change)
        assert project.tir("merge", "s1", f"odd{number}", "s3").ret == 4


@pytest.mark.parametrize("command", ["pytest", "tir run"])
@pytest.mark.parametrize("copied", [".", "set"], ids=["checkout", "data alone"])
def test_remote_workers_need_no_shared_disk(project, tmp_path_factory, command, copied):
    remote = tmp_path_factory.mktemp("remote")
    shutil.copytree(project.path / copied, remote / copied, dirs_exist_ok=True)
    script = Path(execnet.__file__).parent / "script/socketserver.py"
    port = closed_port()
    with subprocess.Popen(
        [sys.executable, "-u", script, f"127.0.0.1:{port}"], cwd=remote, stdout=subprocess.PIPE, text=True
    ) as gateway:
        try:
            assert any("Entering Accept loop" in line for line in gateway.stdout)
            args = ["--model", "m", "--api-url", project.server.url, "--dataset", "set", "--run-dir", "run"]
            result = project.pytester.run(
                *command.split(), *args, "--tx", f"socket=127.0.0.1:{port}//chdir={remote}", timeout=60
            )
        finally:
            gateway.kill()
    result.assert_outcomes(passed=12)
    assert (result.ret, project.saved(), (remote / "run").exists()) == (0, 12, False)


@pytest.fixture
def step(project, server, monkeypatch):
    for name, value in {
        "MODEL": "m; touch $(hacked)",
        "API_URL": server.url,
        "DATASET": "set",
        "PAUSE": "0",
        "OPTIONS": "--retries 0",
    }.items():
        monkeypatch.setenv(f"TIR_{name}", value)

    def run(name, **variables):
        variables = {f"TIR_{key.upper()}": value for key, value in variables.items()}
        return subprocess.run(
            [sys.executable, ROOT / "ci/gate.py", name], env=os.environ | variables, capture_output=True
        ).returncode

    return run


def test_the_ci_script_from_first_run_to_caught_regression(project, server, step, monkeypatch):
    write_dataset(project.data, 60)
    project.thresholds("overall: 0.1")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "steps.md")
    server.reply = lambda r: error(500, "oops") if r.id == 5 and server.asked.count(5) == 1 else answer_of(r.id)
    assert [step("download"), step("shard", shard="1/2"), step("shard", shard="2/2"), step("merge")] == [0] * 4
    assert (len(server.asked), server.requests[-1].body["model"]) == (61, "m; touch $(hacked)")
    assert "## TIR gate: pass" in Path("steps.md").read_text()
    assert not Path("tir-baseline").exists()
    assert step("promote") == 0
    assert step("shard", shard="1/2") == 4

    for folder in ("tir-shards", "tir-release"):
        shutil.rmtree(folder)
    server.reply = wrong_where(lambda id: id % 2)
    assert [step("shard"), step("merge"), step("promote")] == [0, 1, 4]
    assert read_summary("tir-baseline")["overall"]["accuracy"] == 1


def test_the_ci_script_refuses(server, step):
    assert [step("shard", baseline="missing"), step("merge", baseline="missing"), step("merge")] == [4, 4, 2]
    assert not server.requests
    assert [step("shard", options="--limit 3"), step("merge"), step("promote")] == [0, 0, 4]


def test_the_ci_script_does_not_resume_past_a_budget(server, step):
    assert (step("shard", options="--token-budget 100 --concurrency 1"), len(server.asked)) == (2, 1)


def test_the_ci_script_does_not_retry_or_promote_what_is_unproven(project, server, step):
    project.thresholds("overall: 0.7")
    assert [step("shard", options="--limit 1"), step("merge"), step("promote")] == [0, 2, 4]
    assert (read_summary("tir-release")["verdict"], len(server.asked)) == ("inconclusive", 3)


def test_the_ci_script_does_not_promote_an_early_pass(project, step):
    write_dataset(project.data, 90)
    assert project.run("--pass-early", "--concurrency=1", "--run-dir", "tir-release").ret == 0
    assert (step("promote"), Path("tir-baseline").exists()) == (4, False)


def test_the_ci_script_caps_the_time_of_all_attempts_together(server, step):
    assert (step("shard", max_time="soon"), server.requests) == (4, [])
    server.reply = server.hang
    assert step("shard", max_time="2") == 2
    assert any(reason.startswith("--max-time") for reason in read_summary("tir-shards/1-of-1")["reasons"])


def test_the_github_workflow_passes_actionlint():
    subprocess.run([program("actionlint"), ROOT / "ci/github-release.yml"], check=True)


def test_a_shard_stops_in_time_to_save_its_run():
    github, gitlab = (yaml.safe_load((ROOT / f"ci/{name}-release.yml").read_text()) for name in ("github", "gitlab"))
    limits = [
        (step["env"]["TIR_MAX_TIME"], job["timeout-minutes"])
        for job in github["jobs"].values()
        for step in job["steps"]
        if "TIR_MAX_TIME" in step.get("env", {})
    ]
    limits += [
        (job["variables"]["TIR_MAX_TIME"], 60 * int(job["timeout"].removesuffix("h")))
        for job in gitlab.values()
        if "TIR_MAX_TIME" in job.get("variables", {})
    ]
    assert [int(cap.removesuffix("m")) < minutes for cap, minutes in limits] == [True, True]


def test_no_input_reaches_a_shell():
    github, gitlab = (yaml.safe_load((ROOT / f"ci/{name}-release.yml").read_text()) for name in ("github", "gitlab"))
    commands = [step["run"] for job in github["jobs"].values() for step in job["steps"] if "run" in step]
    commands += [line for job in gitlab.values() for line in job.get("script", [])]
    assert len(commands) > 10
    assert not any("${{" in command or "TIR_MODEL" in command for command in commands)
