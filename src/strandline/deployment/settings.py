"""The `deploy` block of a project."""

from __future__ import annotations

from pydantic import Field

from strandline.settings import Settings


class Deploy(Settings):
    """How other machines get Strandline."""

    package: str | None = Field(
        None, description="What pip installs there, such as git+https://example.org/strandline@v1."
    )
