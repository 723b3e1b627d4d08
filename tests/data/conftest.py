import ast
import functools
import http.server
import re
import threading
from types import SimpleNamespace

import pytest

from markersift import InputError
from markersift.data import load_study


@pytest.fixture
def write(tmp_path):
    """Save text or bytes under a name, and return the path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def steps():
    """The preparation as one text, a step to a line."""
    return lambda loaded: "\n".join(
        f"{step}: {count}: {detail}" for step, count, detail in loaded.preparation.to_numpy()
    )


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server of the folder `served`, in place of all download sites."""
    served, requests = tmp_path / "served", []
    served.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for variable in ("MARKERSIFT_GEO_URL", "MARKERSIFT_DOWNLOAD_URL"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("MARKERSIFT_DATA", str(tmp_path / "store"))
        monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
        yield SimpleNamespace(requests=requests, store=tmp_path / "store", cache=tmp_path / "cache")
        server.shutdown()


@pytest.fixture
def load_table(write):
    """Save a table and load it. The target is `group` unless another is named."""

    def load(table, loader=load_study, **options):
        options = options if "like" in options else {"target": "group"} | options
        return loader(write(table.to_csv(index=False)), **options)

    return load


@pytest.fixture
def answer(load_table):
    """Expect a question, and return the first answer that it suggests for each parameter."""

    def ask(match, table, **options):
        with pytest.raises(InputError, match=match) as question:
            load_table(table, **options)
        typed = re.findall(r"(\w+)=(\[.*?\]|\{.*?\}|'\w+'|\d+)", str(question.value))
        return {name: ast.literal_eval(value) for name, value in reversed(typed)}

    return ask
