"""Rewrites the generated parts of the reference from the code: python -m docs.build"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import click

from covary_cli.main import main
from covary_cli.options import connection_options, reading_options
from covary_service.observability import catalogue

ROOT = Path(__file__).parent.parent
SHARED = {
    title: click.command()(add(lambda: None)).params
    for title, add in (("Reading options", reading_options), ("Connection options", connection_options))
}


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |" for cells in lines)


def options(params: Iterable[click.Parameter], context: click.Context) -> str:
    records = filter(None, (param.get_help_record(context) for param in params))
    rows = [(f"`{names}`", re.sub(r"([*<])", r"\\\1", text)) for names, text in records]
    return table(("Option", "Meaning"), rows) if rows else ""


def described(command: click.Command, context: click.Context) -> Iterator[str]:
    own, shared = [param for param in command.params if isinstance(param, click.Option)], []
    for title, params in SHARED.items():
        if (names := {param.name for param in params}) <= {param.name for param in own}:
            own = [param for param in own if param.name not in names]
            shared.append(f"[{title.lower()}](#{title.lower().replace(' ', '-')})")
    if context.parent:
        yield f"{'#' * context.command_path.count(' ')}# {context.command_path}"
        yield f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`"
        yield from (" ".join(part.split()) for part in (command.help or "").split("\n\n"))
        yield options(own, context)
        yield f"It takes the {' and the '.join(shared)} too." if shared else ""
    for name, child in sorted(command.commands.items()) if isinstance(command, click.Group) else ():
        yield from described(child, click.Context(child, context, name))


def commands() -> str:
    context = click.Context(main, info_name="covary")
    summaries = ((f"[`{name}`](#covary-{name})", each.short_help or "") for name, each in sorted(main.commands.items()))
    parts = [table(("Command", "Does"), summaries), *described(main, context)]
    for title, params in SHARED.items():
        parts += [f"## {title}", options(params, context)]
    return "\n\n".join(filter(None, parts))


def metrics(series: Mapping[str, catalogue.Series]) -> str:
    rows = ((f"`covary_{name}`", ", ".join(labels), meaning) for name, (meaning, labels) in series.items())
    return table(("Metric", "Labels", "Meaning"), rows)


def rpcs() -> str:
    proto = (ROOT / "proto/covary/v1/covary.proto").read_text("utf-8")
    found = re.findall(r"// (.*) Needs (?:the )?`?(\w+).*\n *rpc (\w+)", proto)
    assert len(found) == proto.count("  rpc "), "each RPC needs a comment that ends with its right"
    return table(("RPC", "Does", "Right"), ((f"`{name}`", text, right) for text, right, name in found))


PARTS = {
    "commands": commands,
    "rpcs": rpcs,
    "unit-metrics": partial(metrics, catalogue.UNIT),
    "server-metrics": partial(metrics, catalogue.SERVER),
    "shadow-metrics": partial(metrics, catalogue.SHADOW),
}


def rebuilt(page: Path) -> str:
    pattern = r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda m: f"{m[1]}\n{PARTS[m[2]]()}\n\n{m[3]}", page.read_text("utf-8"), flags=re.DOTALL)


if __name__ == "__main__":
    for each in (ROOT / "docs" / "reference").glob("*.md"):
        each.write_text(rebuilt(each), "utf-8")
