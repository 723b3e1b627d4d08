"""Execute notebooks in place and strip metadata: python tests/refresh_notebooks.py NAME...|all"""

import sys
import time
from pathlib import Path

from markersift.batch import kernel

FOLDER = Path(__file__).parents[1] / "notebooks"
KERNEL = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}


def strip(document):
    """Remove what differs between two runs of the same notebook."""
    cells = [cell for cell in document.cells if "injected-parameters" not in cell.metadata.tags]
    count = 0
    for position, cell in enumerate(cells):
        cell.id = f"cell-{position}"
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.tags else {}
        if cell.cell_type == "code":
            cell.execution_count = count = count + 1
            for output in cell.outputs:
                if "execution_count" in output:
                    output.execution_count = count
    document.cells = cells
    document.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}


def refresh(path):
    """Return whether the notebook ran to its end; if it did not, its file is left as it was."""
    start = time.perf_counter()
    document = kernel.execute(path.read_text(encoding="utf-8"), {}, path.parent, path.stem)
    for output in kernel.outputs(document):
        if output.output_type == "error":
            print(f"{path.stem} failed:", *output.traceback, sep="\n")
            return False
        if output.get("name") == "stderr":
            print(f"{path.stem} warns: {output.text}")
    strip(document)
    size = path.write_bytes(kernel.notebook_bytes(document))
    print(f"{path.stem}: {time.perf_counter() - start:.0f} s, {size / 1000:.0f} kB")
    return True


def main(names):
    paths = [Path(name) if name.endswith(".ipynb") else FOLDER / f"{name}.ipynb" for name in names]
    done = [refresh(path) for path in (sorted(FOLDER.glob("*.ipynb")) if "all" in names else paths)]
    return 0 if done and all(done) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
