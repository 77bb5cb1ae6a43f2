"""YAML that remembers its lines, with `${NAME}` read from the environment."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import yaml

from strandline.core.project.origin import DICT_NAME, Origin
from strandline.errors import ProjectError
from strandline.settings import secrets
from strandline.settings.validation import Keys

if TYPE_CHECKING:
    from strandline.core.project.variables import Variable

MAX_BYTES = 2 << 20
MAX_VALUES = 200_000
MAX_DEPTH = 40

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::-([^}]*))?\}")
_TAG = "tag:yaml.org,2002:"


def template_of(origin: Origin) -> dict[str, Any]:
    """A project file's content, with each variable that is set left as `${NAME}`."""
    content: dict[str, Any] = Document(origin.source, origin.name, keep_variables=True).content
    return content


def variables_of(origin: Origin) -> list[str]:
    """The names of all a project file's variables, set or not."""
    return Document(origin.source, origin.name).variables


def variables_in(text: str) -> list[str]:
    return [name for escaped, name, _ in _VARIABLE.findall(text) if not escaped]


class Document:
    """A parsed project file. Scalars stay text for the settings to parse, so `0123` stays whole."""

    def __init__(self, source: bytes, name: str, *, keep_variables: bool = False) -> None:
        self._name, self._keep_variables = name, keep_variables
        self._lines: dict[Keys, int] = {(): 1}
        self._values = 0
        self._expansions: list[tuple[str, list[str | Variable]]] = []
        """Each value's key, and its literal text and variables."""
        self.variables: list[str] = []
        if len(source) > MAX_BYTES:
            raise ProjectError(f"{name} is past the limit of {MAX_BYTES >> 20} MB for a project.")
        try:
            root = yaml.compose(source, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            raise ProjectError(
                self._no_break_space(source) or self._syntax_complaint(error)
            ) from None
        except yaml.YAMLError:
            raise ProjectError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
        except (ValueError, OverflowError):  # From an escape such as \UFFFFFFFF.
            advice = "Put single quotes around a value with backslashes."
            raise ProjectError(f"{name} has an escape that is no character. {advice}") from None
        except RecursionError:
            raise ProjectError(f"{name} is nested more than {MAX_DEPTH} deep.") from None
        if root is None:
            raise ProjectError(f"{name} is empty. Declare 'products', or run 'strandline init'.")
        self.content = self._build(root, ())
        if self.variables and not keep_variables:
            from strandline.core.project.variables import Expansion, register

            register([Expansion(*each) for each in self._expansions])

    def complaint(self, keys: Keys, message: str) -> str:
        """A message that starts with the file, the line and the path of keys."""
        known = next(keys[:n] for n in range(len(keys), -1, -1) if keys[:n] in self._lines)
        shown = keys[:-1] if message.startswith("unknown key") else keys
        path = f" {'.'.join(map(str, shown))}:" if shown else ""
        line = "" if self._name == DICT_NAME else f"{self._lines[known]}:"
        return f"{self._name}:{line}{path} {message}"

    def _no_break_space(self, source: bytes) -> str | None:
        """Point out a no-break space. Text pasted from the web has them, and YAML fails later."""
        for number, line in enumerate(source.decode(errors="replace").splitlines(), 1):
            if re.match(r"(?: *-?|[^#]*:)\xa0", line):
                return f"{self._name}:{number}: has a no-break space. Type an ordinary one."
        return None

    def _syntax_complaint(self, error: yaml.MarkedYAMLError) -> str:
        mark, problem = error.problem_mark, error.problem or ""
        if "alias" in f"{error.context} {problem}":
            advice = "Put quotes around a value that starts with *."
        elif "'`'" in problem:
            advice = "Remove the ``` lines around pasted text, or put quotes around the value."
        elif "'\\t'" in problem:
            advice = "Indent with spaces, not tabs."
        elif "double-quoted" in (error.context or "") and "escape" in problem:
            advice = "Put single quotes around a value with backslashes."
        elif "flow" in (error.context or ""):
            advice = "Close each bracket, and put quotes around a ${NAME} inside one."
        else:
            advice = "Check the indentation, and put quotes around values with : # % or *."
        return f"{self._name}:{mark.line + 1 if mark else 1}: {problem}. {advice}"

    def _build(self, node: yaml.Node, keys: Keys) -> Any:
        self._lines.setdefault(keys, node.start_mark.line + 1)
        self._values += 1
        if self._values > MAX_VALUES or len(keys) > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise self._error(keys[:1], f"with its aliases, the file is past {limits}.")
        if isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*keys, i)) for i, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys)
        if node.tag == f"{_TAG}null":
            return None
        return self._expanded(node.value, keys)

    def _expanded(self, text: str, keys: Keys) -> str:
        pieces: list[str | Variable] = []
        end = 0
        for found in _VARIABLE.finditer(text):
            pieces += [text[end : found.start()], self._variable(found, keys)]
            end = found.end()
        pieces.append(text[end:])
        # An entry of a list goes by the list's key.
        setting = next((key for key in reversed(keys) if isinstance(key, str)), "")
        self._expansions.append((setting, pieces))
        return "".join(each if isinstance(each, str) else each.value for each in pieces)

    def _mapping(self, node: yaml.MappingNode, keys: Keys) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(keys, "has a key that is not a name. Put quotes around it.")
            place = (*keys, key.value)
            self._lines[place] = key.start_mark.line + 1
            self._expansions.append(("", [key.value]))
            if key.value in own:
                raise self._error(place, "appears twice. Remove or rename one.")
            built = self._build(value, place)
            if key.tag == f"{_TAG}merge":
                for block in built if isinstance(built, list) else [built]:
                    if not isinstance(block, dict):
                        raise self._error(place, "can merge only blocks of keys.")
                    merged = block | merged
            elif keys or not key.value.startswith("x-"):  # Top-level x- keys hold anchors.
                own[key.value] = built
        return merged | own

    def _variable(self, found: re.Match[str], keys: Keys) -> str | Variable:
        from strandline.core.project.variables import Variable

        escaped, name, default = found.groups()
        if escaped:
            return found[0] if self._keep_variables else found[0][1:]
        self.variables.append(name)
        if given := secrets.lookup(name):
            # Without its default, so that a machine that lacks it fails and does not differ.
            return f"${{{name}}}" if self._keep_variables else Variable(name, given)
        if default is None:
            advice = f"Set it, or give a default as ${{{name}:-value}}."
            raise self._error(keys, f"the environment variable {name} is not set. {advice}")
        return default

    def _error(self, keys: Keys, message: str) -> ProjectError:
        return ProjectError(self.complaint(keys, message))
