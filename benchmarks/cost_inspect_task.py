"""A data set of ours as a task of Inspect AI, which has none for TIR-Bench."""

from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample, json_dataset
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
from inspect_ai.scorer import answer


@task
def tir_bench(data):
    def to_sample(record):
        content = [ContentImage(image=str(Path(data, record["image_1"]))), ContentText(text=record["prompt"])]
        return Sample([ChatMessageUser(content=content)], target=record["answer"], id=record["id"])

    return Task(json_dataset(f"{data}/test.jsonl", to_sample), scorer=answer("line"))
