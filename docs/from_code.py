"""Directives that draw the reference from the code: `plan-keys` and `command-help`."""

import json

from click.testing import CliRunner
from sphinx.util.docutils import SphinxDirective

from pytest_prereg.cli import main


def prereg(*arguments):
    return CliRunner().invoke(main, arguments, prog_name="prereg", catch_exceptions=False).stdout


SCHEMA = json.loads(prereg("schema"))


def mapping_in(node):
    """The first mapping with keys of its own that a node is, refers to or holds."""
    if "$ref" in node:
        node = SCHEMA["$defs"][node["$ref"].rpartition("/")[2]]
    if "properties" in node:
        return node
    inner = [*node.get("anyOf", []), *node.get("patternProperties", {}).values()]
    return next(filter(None, map(mapping_in, inner)), None)


def row(key, node, required):
    words = [node.get("description", "")]
    if "enum" in node:
        words.append(f"One of {', '.join(f'`{value}`' for value in node['enum'])}.")
    if required:
        words.append("**Required.**")
    elif node.get("default"):
        words.append(f"By default `{json.dumps(node['default'])}`.")
    return f"| `{key}` | {' '.join(words)} |"


class PlanKeys(SphinxDirective):
    """A table of one mapping's keys. The argument is the path that leads to it, such as `studies.arms`."""

    required_arguments = 1

    def run(self):
        mapping = SCHEMA
        for key in self.arguments[0].split("."):
            mapping = mapping_in(mapping["properties"][key])
        required = mapping.get("required", [])
        rows = [row(key, node, key in required) for key, node in mapping["properties"].items()]
        return self.parse_text_to_nodes("\n".join(["| key | meaning |", "|---|---|", *rows]))


class CommandHelp(SphinxDirective):
    """A section for each command, with its `--help`."""

    def run(self):
        sections = [f"## {name}\n```text\n{prereg(name, '--help')}```" for name in sorted(main.commands)]
        return self.parse_text_to_nodes("\n".join(sections), allow_section_headings=True)


def setup(app):
    app.add_directive("command-help", CommandHelp)
    app.add_directive("plan-keys", PlanKeys)
