"""The examples, as the values that they put in the form."""

from typing import Any

from ..io.hub import shipped

PICTURES = {path.stem: path for path in sorted(shipped("examples/styles").resolve().glob("*.jpg"))}
TEXTS = ("thick oil paint", "a blue watercolor", "a pencil sketch", "stained glass", "fire", "a mosaic")
GLOBAL: dict[str, dict[str, Any]] = {text: {"text": text} for text in TEXTS} | {
    f"{name} picture": {"image": {"path": str(path)}} for name, path in PICTURES.items()
}
LOCAL: dict[str, dict[str, Any]] = {
    "the vase in gold": {"scene": "garden", "select": "the vase", "text": "gold"},
    "the flower in blue ice": {"scene": "flower", "select": "the flower", "text": "blue ice"},
    "all but the flower in pencil": {"scene": "flower", "select": "the flower", "rest_text": "a pencil sketch"},
    "the skull in gold": {"scene": "horns", "select": "the skull", "text": "gold"},
    "the fern on fire": {"scene": "fern", "select": "the fern", "text": "fire", "rest_text": "a pencil sketch"},
    "the cushion as a red mosaic": {"scene": "chair", "select": "the cushion", "text": "a red mosaic"},
}
OPENING: dict[str, Any] = {"text": TEXTS[0], "refine": True}  # the page's first form, whose result it opens with
