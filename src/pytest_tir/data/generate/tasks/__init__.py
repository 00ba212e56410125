"""A generator for each task: `draw(spec)` returns one sample's prompt, answer and images."""

# An id is derived from a task's place here, so new tasks go last.
TASKS = (
    "color",
    "contrast",
    "instrument",
    "jigsaw",
    "math",
    "maze",
    "ocr",
    "refcoco",
    "rotation_game",
    "spot_difference",
    "symbolic",
    "visual_search",
    "word_search",
)
