"""The commands that harness_cost.py times. Each is made from an endpoint's URL and a data set's folder."""

import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOME = HERE.parent / ".bench"
OUTPUT = HOME / "output"
EVALSCOPE = ["evalscope==1.16.0"]
INSPECT = ["inspect-ai==0.3.299", "openai", "pillow"]


@cache
def installed(name, *requirements):
    """The folder of programs, as a user gets them: with bytecode, and without our development plugins."""
    if not (HOME / name).exists():
        subprocess.run([sys.executable, "-m", "venv", HOME / name], check=True)
    subprocess.run([HOME / name / "bin/pip", "install", "--quiet", *requirements], check=True)
    return HOME / name / "bin"


def our_programs(other=None):
    return installed("other", other) if other else installed("pytest-tir", f"{HERE.parent}[tools]")


def project_for(data):
    """One for each data set, because pytest's cache keeps the id of every case that it has seen."""
    project = HOME / "projects" / data.name
    project.mkdir(parents=True, exist_ok=True)
    (project / "pytest.ini").touch()
    return project


def ours(*args, other=None):
    """`other` is another version of pytest-tir, as pip takes it."""

    def command(url, data):
        programs = our_programs(other)
        shutil.rmtree(project_for(data))  # the other version's suite may differ
        subprocess.run([programs / "tir", "init", project_for(data)], check=True, capture_output=True)
        (HOME / "thresholds.yaml").write_text("overall: 0.1\n")
        options = ["--model=m", f"--api-url={url}", f"--dataset={data}", f"--thresholds={HOME}/thresholds.yaml"]
        return [programs / "pytest", *options, f"--run-dir={OUTPUT}", f"--junitxml={OUTPUT}/junit.xml", *args]

    return command


def resume(saved):
    def command(url, data):
        shutil.copytree(saved, OUTPUT)
        return ours(f"--resume={OUTPUT}")(url, data)

    return command


def compare(saved):
    def command(url, data):
        shutil.copytree(saved, OUTPUT)
        return [our_programs() / "tir", "compare", saved, OUTPUT]

    return command


def empty_suite(url, data):
    """What pytest and 16 workers cost alone."""
    (suite := HOME / "empty").mkdir(exist_ok=True)
    (suite / "pytest.ini").touch()
    source = "import pytest\n\n@pytest.mark.parametrize('n', range(1215))\ndef test_nothing(n):\n    pass\n"
    (suite / "test_nothing.py").write_text(source)
    return [our_programs() / "pytest", "-p", "no:tir", "-n16", suite]


def bare_client(url, data):
    return [our_programs() / "python", HERE / "cost_bare_client.py", url, data]


def evalscope(*args):
    def command(url, data):
        options = {
            "model": "m",
            "api-url": url,
            "api-key": "none",
            "eval-type": "openai_api",
            "datasets": "tir_bench",
            "dataset-args": json.dumps({"tir_bench": {"local_path": str(data)}}),
            "dataset-dir": HOME / "cache/evalscope",
            "work-dir": OUTPUT,
        }
        program = installed("evalscope", *EVALSCOPE) / "evalscope"
        return [program, "eval", *(f"--{name}={value}" for name, value in options.items()), *args]

    return command


def inspect(*args):
    def command(url, data):
        task = shutil.copy(HERE / "cost_inspect_task.py", project_for(data))  # it takes only a relative path
        options = ["--model=openai-api/local/m", f"--model-base-url={url}", "--env=LOCAL_API_KEY=none"]
        program = installed("inspect", *INSPECT) / "inspect"
        return [program, "eval", Path(task).name, "-T", f"data={data}", *options, f"--log-dir={OUTPUT}", *args]

    return command
