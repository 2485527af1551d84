"""How a visitor's jobs stand, as the HTML of each slot in the page."""

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..fit.report import Report
from .job import Job
from .scenes import OWN
from .studio import DOWNLOADS
from .visitors import Visitor

CLOSE = '<button class="close" aria-label="Close">&times;</button>'
PSNRS = ((27, "closely"), (22, "fairly well"), (0, "poorly"))  # dB, and what to call them


def board(visitor: Visitor, tidy: Callable[[str], str]) -> dict[str, Any]:
    """`tidy` takes the server's folders out of a message."""
    jobs, own = visitor.jobs, visitor.own

    def results(tab: str, kind: str) -> dict[str, Any]:
        return jobs[tab, kind].results if (tab, kind) in jobs else {}

    slots, plain = {"status": _status(visitor, tidy)}, results("global", "scene").get("plain")
    for tab in ("global", "local"):
        shown, job = results(tab, "stylize"), jobs.get((tab, "stylize"))
        label = "Refined" if shown.get("refined") else "Instant look"
        running = job and not job.done.is_set()
        waiting = "Painting…" if running else "Pick an example, or describe a style"
        slots[f"{tab}.stylized"] = _screen(label, shown.get("still"), shown.get("video")) or f"<p>{waiting}</p>"
        original = _screen("Original", shown.get("original_still", plain), shown.get("original_video"))
        slots[f"{tab}.original"] = _screen("Refining…", shown.get("refining") if running else None) or original
        files = {kind: file for kind in DOWNLOADS if (file := results(tab, kind).get("file"))}
        slots[f"{tab}.style"] = _link(files.pop("save", None))
        slots[f"{tab}.files"] = "".join(map(_link, [shown.get("video"), *files.values()]))
        page = files.get(".html")
        slots[f"{tab}.viewer"] = f'<iframe title="3D view" data-page="{url(page)}"></iframe>' if page else ""
        slots[f"{tab}.snippet"] = f"<pre>{escape(shown.get('snippet', ''))}</pre>"
    *_, outlined = [plain, *(job.results["selection"] for job in jobs.values() if "selection" in job.results)]
    if ("local", "select") not in jobs or jobs["local", "select"].done.is_set():  # until then, the last one stays
        slots["selection"] = f'<img src="{url(outlined)}" alt="The selection">' if outlined else ""
    slots["fit"] = _fit(visitor, tidy)
    tile = own and url(own.results["tile"])
    rule = f'#scenes label:last-of-type {{ display: flex !important; background-image: url("{tile}"); }}'
    slots["tile"] = f"<style>{rule}</style>" if tile else ""
    return {"slots": slots, "own": tile, "busy": not all(job.done.is_set() for job in jobs.values())}


def url(path: Path) -> str:
    return f"gradio_api/file={quote(str(path))}"


def _link(path: Path | None, text: str = "") -> str:
    return f'<a href="{url(path)}" download="{path.name}">Download {text or path.name}</a>' if path else ""


def _screen(label: str, still: Path | None, video: Path | None = None) -> str:
    if not still:
        return ""
    film = f'<video aria-label="{label}" autoplay controls loop muted playsinline poster="{url(still)}" src='
    picture = f'{film}"{url(video)}"></video>' if video else f'<img src="{url(still)}" alt="{label}">'
    return f"{picture}<span>{label}</span>"


def _status(visitor: Visitor, tidy: Callable[[str], str]) -> str:
    lines = [f'<p class="error">{escape(tidy(visitor.refusal))}</p>'] if visitor.refusal else []
    for job in visitor.told:
        lines += [f"<p>{escape(tidy(notice))}</p>" for notice in job.notices]
        fit = job is visitor.jobs.get(("capture", "fit"))
        if not job.done.is_set():
            lines.append(_bar(job, fit))
        elif job.error:
            lines.append(f'<p class="error">{escape(tidy(job.error))}</p>')
        elif fit and job is visitor.own:
            lines.append(f'<p>"{OWN.capitalize()}" is now in the gallery.</p>')
        elif job.cancelled:
            lines.append("<p>Cancelled.</p>")
    return "".join(lines) + CLOSE * bool(lines and all(job.done.is_set() for job in visitor.told))


def _bar(job: Job, fit: bool) -> str:
    label, share = ("Cancelling", None) if job.cancelled else job.progress
    value, cancel = "" if share is None else f' value="{share:.3f}"', "Cancel the fit" if fit else "Cancel"
    button = f'<button data-cancel="{"fit" * fit}">{cancel}</button>'
    return f'<div>{escape(label)}…<progress aria-label="Progress"{value}></progress>{button}</div>'


def _fit(visitor: Visitor, tidy: Callable[[str], str]) -> str:
    job, own = visitor.jobs.get(("capture", "fit")), visitor.own
    keep = _link(own.results["scene_file"] if own else None, f'"{OWN}" to keep it')
    if failure := visitor.fit_refusal or (job and job.error):
        cure = "Nothing was made. Change the upload, and try again."
        return f'<p class="error">{escape(tidy(failure))}</p><p>{cure}</p>{keep}'
    if not own or job is not own:
        return keep
    words = _in_words(report) if (report := own.results["report"]) else ["The scene file is open."]
    words.append(f'It is in the gallery as "{OWN}". Style it in the Global or Local tab.')
    text = "".join(f"<p>{escape(tidy(sentence))}</p>" for sentence in words)
    return f'<img src="{url(own.results["preview"])}" alt="Your scene">{text}{keep}'


def _in_words(report: Report) -> list[str]:
    likeness = next(word for least, word in PSNRS if report.psnr >= least)
    return [
        f"On the left is a view of your capture, and on the right the scene from there. They match {likeness}.",
        *report.notes,
        *(f"{name} was left out: {reason}" for name, reason in report.left_out.items()),
        *(line for line in str(report).splitlines() if line.startswith("This result is poor")),
    ]
