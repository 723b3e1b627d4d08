"""One run of a notebook, from its parameters to a complete output folder."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from markersift.batch.catalogue import Notebook, text_values
from markersift.notebook.folder import checksum, dated_folder, publish, read_record

_PACKAGE = Path(__file__).parents[1]
_PLACEMENT = ("jobs", "scheduler")  # where the work is done, which changes no result


@dataclass(frozen=True)
class Run:
    """A notebook, its checked parameters, and where its results go."""

    notebook: Notebook
    parameters: dict[str, Any]
    out: Path
    cwd: Path = field(default_factory=Path.cwd)

    @property
    def folder(self) -> Path:
        """`out` as a worker in another directory must spell it."""
        return self.cwd / self.out


@dataclass(frozen=True)
class Outcome:
    """The record of a finished run, or the message of a failed one."""

    record: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    kept: bool = False  # the results were there already

    @property
    def status(self) -> str:
        """The word for a summary table."""
        return "failed" if self.error else "ok"


def fingerprint(run: Run) -> str:
    """A digest of the code, the package versions, the parameters and the files that they name."""
    from markersift.notebook.report import package_versions

    code = [checksum(path) for path in sorted(_PACKAGE.rglob("*.py"))]
    code += ["".join(cell["source"]) for cell in json.loads(run.notebook.text)["cells"]]
    settings = run.notebook.settings(run.parameters)
    settings = {name: value for name, value in settings.items() if name not in _PLACEMENT}
    paths = [run.cwd / os.path.expanduser(value) for value in text_values(settings)]  # noqa: PTH111
    files = [checksum(path) for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)]  # noqa: PTH113
    state = json.dumps([code, package_versions(), settings, files], sort_keys=True)
    return hashlib.sha256(state.encode()).hexdigest()


def current_record(run: Run) -> dict[str, Any]:
    """The record in the run's folder, if running again would give the same; otherwise empty."""
    record = read_record(run.folder)
    if not record or record.get("fingerprint") != fingerprint(run):
        return {}
    inputs = {Path(entry["path"]): entry["sha256"] for entry in record["inputs"]}
    unchanged = all(path.is_file() and checksum(path) == digest for path, digest in inputs.items())
    whole = all((run.folder / file).is_file() for file in record["files"])
    return record if unchanged and whole else {}


def perform(run: Run, progress: bool = False) -> Outcome:
    """Execute the notebook and publish its results. A failure leaves earlier results in place."""
    from markersift.batch import kernel, pages

    name, digest = run.notebook.name, fingerprint(run)
    with tempfile.TemporaryDirectory() as staging:
        try:
            document = kernel.execute(
                run.notebook.text,
                run.parameters | {"out": staging},
                run.cwd,
                name if progress else None,
            )
        except RuntimeError as error:
            return Outcome(error=f"The kernel stopped ({error}). It may have run out of memory.")
        record = read_record(Path(staging))
        files = {file: Path(staging, file).read_bytes() for file in record.pop("files", [])}
    document = kernel.with_parameters(document, run.parameters | {"out": str(run.out)})
    outputs = kernel.outputs(document)
    for failure in (output for output in outputs if output.output_type == "error"):
        if failure.traceback == [f"InputError: {failure.evalue}"]:
            return Outcome(error=failure.evalue)
        kept = dated_folder(run.folder / "failed") / f"{name}.ipynb"
        kept.write_bytes(kernel.notebook_bytes(document))
        shown = run.out / kept.relative_to(run.folder)
        return Outcome(error=f"{failure.ename}: {failure.evalue}\nThe traceback is in {shown}")
    if not record:
        return Outcome(error=f"{name} saved nothing. End it with a cell `report.close()`.")
    record["fingerprint"] = digest
    record["warnings"] = [each.text.strip() for each in outputs if each.get("name") == "stderr"]
    files[f"{name}.ipynb"] = kernel.notebook_bytes(document)
    files["report.html"] = pages.report_page(run.notebook, document, record)
    publish(run.folder, files, record)
    return Outcome(record)


def attempt(run: Run) -> Outcome:
    """`perform` as one of many runs: whatever stops it must not stop the others."""
    try:
        return perform(run)
    except Exception as error:
        return Outcome(error=f"{type(error).__name__}: {error}")


def in_threads(
    task: Callable[[Run], Outcome], runs: Sequence[Run], jobs: int
) -> Iterator[tuple[int, Outcome]]:
    """Yield each run's position and outcome as it ends.

    Threads are enough, since kernels do the work, and they leave Ctrl-C to the main thread. A
    kernel ends with the process that started it, so a killed command leaves nothing running.
    """
    with ThreadPool(jobs) as pool:
        yield from pool.imap_unordered(lambda i: (i, task(runs[i])), range(len(runs)))
