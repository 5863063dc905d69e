"""Writing a benchmark's results into the page that reports them."""

import os
import platform
from pathlib import Path

ROOT = Path(__file__).parent.parent


def publish_section(page: str, name: str, markdown: str) -> None:
    """Print the results, and put them between `<!-- name -->` and `<!-- /name -->` in the page."""
    print(markdown)
    path = ROOT / page
    before, rest = path.read_text(encoding="utf-8").split(f"<!-- {name} -->")
    _, after = rest.split(f"<!-- /{name} -->")
    block = f"<!-- {name} -->\n{markdown.strip()}\n<!-- /{name} -->"
    path.write_text(before + block + after, encoding="utf-8")


def format_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def format_duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 0.1 else ("ms", 1e3) if seconds >= 1e-4 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def describe_machine() -> str:
    """The hardware and Python, for the line under a table."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor()
    return f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}"
