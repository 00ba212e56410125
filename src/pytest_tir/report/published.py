"""Published accuracies (%) on TIR-Bench, to set beside a run's."""

from __future__ import annotations

from pytest_tir.core.summary import Summary
from pytest_tir.report.content import Table, percent

# Table 2 of the TIR-Bench paper: Li et al., arXiv 2511.01833.
_COLUMNS = (
    "overall color refcoco ocr symbolic maze math word_search contrast instrument spot_difference jigsaw "
    "visual_search rotation_game"
)
_ROWS = {
    "Qwen2.5-VL-72B": (19.7, 37.0, 15.0, 33.3, 24.0, 35.0, 22.5, 3.0, 32.0, 12.5, 14.1, 0.0, 25.8, 12.0),
    "InternVL3-78B": (21.4, 25.0, 21.7, 3.3, 24.0, 32.5, 23.3, 8.0, 28.0, 16.3, 18.9, 5.8, 39.2, 26.7),
    "GPT-4.1": (18.8, 36.0, 7.5, 11.7, 12.0, 17.5, 25.0, 4.0, 24.0, 11.3, 30.9, 5.1, 34.2, 22.7),
    "Gemini-2.5-Pro": (28.9, 44.0, 21.7, 25.0, 34.0, 24.2, 30.8, 12.0, 42.0, 20.0, 28.5, 10.4, 58.3, 30.7),
    "o3": (26.9, 36.0, 34.2, 8.3, 34.0, 29.2, 24.2, 4.0, 28.0, 17.5, 37.2, 10.8, 47.5, 33.3),
    "o3 with tools": (46.0, 55.0, 31.7, 53.3, 66.0, 42.5, 50.0, 64.0, 42.0, 21.3, 41.0, 16.4, 57.5, 77.3),
}
_PAPER = {model: dict(zip(_COLUMNS.split(), scores, strict=True)) for model, scores in _ROWS.items()}
# The model cards give overall scores only: without a code interpreter, and with one.
_QWEN_3_5 = {
    "Qwen3.5-27B": (42.3, 59.8),
    "Qwen3.5-35B-A3B": (38.0, 55.5),
    "Qwen3.5-122B-A10B": (42.5, 53.2),
    "Qwen3.5-9B": (31.9, 45.6),
    "Qwen3.5-4B": (29.9, 38.9),
}


def tables(summary: Summary) -> dict[str, Table]:
    """Tables by their source. There are none for a run on other data."""
    if summary.data.name != "tir-bench":
        return {}
    by_subset = [
        [name, percent(row.accuracy), *(f"{scores[name]:.1f}%" for scores in _PAPER.values())]
        for name, row in summary.rows.items()
        if row.n and (name != "overall" or not summary.partial)
    ]
    overall = [[model, *(f"{score:.1f}%" for score in scores)] for model, scores in _QWEN_3_5.items()]
    return {
        "From Li et al., arXiv 2511.01833, Table 2. The paper used an LLM extractor and other token limits.": [
            ["subset", "this run", *_PAPER],
            *by_subset,
        ],
        "Overall scores from Qwen3.5's model cards, which give none by subset.": [
            ["model", "without tools", "with a code interpreter"],
            *overall,
        ],
    }
