"""Finds the tables that a SELECT reads."""

from __future__ import annotations

import re
from functools import cache

_TOKEN = re.compile(r"""(?s)'[^']*'|--[^\n]*|/\*.*?\*/|((?:"[^"]*"|`[^`]*`|[\w.]+)+|[(),])""")
_NOT_A_CLAUSE = re.compile(r"\bdistinct\s+from\b|\bextract\s*\(\s*\w+\s+from\b")
_OTHER_CLAUSES = frozenset(
    {"select", "with", "values", "where", "group", "having", "window", "order", "limit"}
)


@cache
def tables_named(query: str) -> frozenset[str]:
    """The names in a query's FROM clauses, less those that a WITH has defined by then."""
    text = _NOT_A_CLAUSE.sub(lambda found: "(" * ("(" in found[0]), query.lower())
    tokens = [each for each in _TOKEN.findall(text) if each]
    found, defined = set[str](), set[str]()
    # For each open bracket: its present clause, and the name that it defines, if any.
    clauses, defining = [""], [""]
    name, starts_item = "", False
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        if token == "(":
            is_body = clauses[-1] == "with" and following in ("select", "with", "values", "(")
            defining.append(name if is_body else "")
            clauses.append("from" if starts_item and clauses[-1] == "from" else "")
        elif token == ")" and len(clauses) > 1:
            clauses.pop()
            defined.add(defining.pop())
            starts_item = False
        elif token in ("from", "join"):
            clauses[-1], starts_item = "from", True
        elif token in _OTHER_CLAUSES:
            clauses[-1], starts_item = token, token == "with"
        elif token == ",":
            starts_item = clauses[-1] in ("from", "with")
        elif starts_item and token not in ("lateral", "only", "recursive"):
            starts_item, bare = False, re.sub('["`]', "", token)
            if clauses[-1] == "with":
                name = bare
            elif following != "(" and bare not in defined:
                found.add(re.sub(r"^(?:main|public)\.", "", bare))
    if "recursive" in tokens:  # There, a name is known inside its own definition.
        found -= defined
    return frozenset(found)
