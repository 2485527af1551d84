"""From a click to a job, and from its messages back to the page."""

import html
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component
from gradio.events import Dependency

from ..errors import InputError
from .uploads import check_uploaded, refuse_urls, without_folders
from .worker import Message

Start = Callable[[dict[str, Any], Path], Iterator[Message]]  # takes the inputs' values and a folder for the results
FAILED = "Something went wrong on the server, and its log has the details. Please try again."


def listen(
    triggers: Sequence[Any],
    start: Start,
    inputs: Mapping[str, Component],
    outputs: Mapping[str, Component],
    status: Component,
    api_name: str,
) -> Dependency:
    """Run `start` on any of `triggers`. The endpoint takes `inputs` by name, and returns `outputs`, then `status`."""

    def handler(*values: Any) -> Iterator[list[Any]]:
        with tempfile.TemporaryDirectory(prefix="conrf-", ignore_cleanup_errors=True) as folder:
            try:
                for component, value in zip(inputs.values(), values, strict=True):
                    if isinstance(component, gr.Image | gr.File):
                        check_uploaded(value)
                with closing(start(dict(zip(inputs, values, strict=True)), Path(folder))) as messages:  # type: ignore[type-var]
                    yield from _updates(messages, list(outputs))
            except Exception as error:
                raise _for_visitor(error) from None

    for component in inputs.values():
        refuse_urls(component)
    optional = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in inputs]
    handler.__signature__ = Signature(optional)  # type: ignore[attr-defined]  # Gradio's API is made from it
    gr.on(triggers, None, outputs=status, js=f"() => {_bar('Waiting', None)!r}", show_progress="hidden")
    event = gr.on(
        triggers,
        handler,
        inputs=list(inputs.values()),
        outputs=[*outputs.values(), status],
        api_name=api_name,
        concurrency_id="model",
        concurrency_limit=1,
        trigger_mode="always_last",
        show_progress="hidden",
    )
    event.failure(None, outputs=status, js="() => ['']", show_progress="hidden")
    return event


def _updates(messages: Iterable[Message], names: Sequence[str]) -> Iterator[list[Any]]:
    """Only what has changed, and at the end everything, which is what an API client receives."""
    results, notices, progress = dict[str, Any](), "", ""
    for message in messages:
        if "error" in message:
            raise InputError(message["error"])
        if "notice" in message:
            notices += f'<p class="notice">{html.escape(message["notice"], quote=False)}</p>'
        if "progress" in message:
            progress = _bar(*message["progress"])
        message = {name: str(value) if isinstance(value, Path) else value for name, value in message.items()}
        results |= message
        yield [*(message.get(name, gr.skip()) for name in names), notices + progress]
    yield [*(results.get(name) for name in names), notices]


def _bar(label: str, share: float | None) -> str:
    value = "" if share is None else f' value="{share:.3f}"'
    return f"<label>{html.escape(label)}… <progress{value}></progress></label>"


def _for_visitor(error: Exception) -> gr.Error:
    if isinstance(error, gr.Error):  # ZeroGPU's own, about the quota
        return error
    if not isinstance(error, InputError):
        traceback.print_exception(error)
    sentence = without_folders(str(error)) if isinstance(error, InputError) else FAILED
    return gr.Error(html.escape(sentence, quote=False), print_exception=False)
