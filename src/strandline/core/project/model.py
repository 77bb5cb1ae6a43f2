"""A project: where outputs go, its sources and its products."""

from __future__ import annotations

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any, Self, TypeVar

from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_core import PydanticCustomError

from strandline.core.outputs import Output
from strandline.core.product import AnyProduct, ProductNode
from strandline.core.project.cloudfront import Distribution
from strandline.core.project.deploy import Deploy
from strandline.core.project.origin import Origin
from strandline.core.text import overview
from strandline.settings import Location, Settings, invalid, is_url, suggest
from strandline.sources.base import AnySource, GranuleSource, Source
from strandline.store.database.address import Address, is_postgres

S = TypeVar("S", bound=Source)

_STORE_KEYS = ("cogs", "zarrs", "exports", "catalog.json")


class Project(Settings):
    """The top level of `strandline.yaml`."""

    name: str | None = Field(
        None,
        min_length=1,
        description="Tells this project from others that share its store or database. "
        "Copies of one project have the same name.",
    )
    store: Location = Field("out", validate_default=True, description="Where files are published.")
    database: Address = Field(
        "strandline.gpkg",
        validate_default=True,
        repr=False,
        description="Where tables are kept: a postgresql:// URL, or the path of a GeoPackage.",
    )
    scratch: Location | None = Field(
        None, description="A local folder for work in progress. Default: inside a folder store."
    )
    cloudfront: Distribution | None = Field(
        None, description="The CloudFront distribution to purge after a table has changed."
    )
    notify: tuple[SecretStr, ...] = Field(
        (),
        exclude=True,
        description="Apprise URLs, told when something fails, goes stale or recovers. "
        "Write each as ${NAME}.",
    )
    deploy: Deploy = Field(default_factory=Deploy, description="For running it elsewhere.")
    sources: dict[str, AnySource] = Field({}, description="Sources by name.")
    products: dict[str, AnyProduct] = Field({}, description="Products by name.")

    _origin: Origin | None = None

    def model_post_init(self, context: Any) -> None:
        self._origin = (context or {}).get("origin")
        self.avoid(self._output_locations())

    def __repr__(self) -> str:
        # No setting is shown but the store, since any other may spell out a password.
        file = self.origin.file if self.origin else None
        title = " ".join(filter(None, ["Project", self.name, file]))
        sources = [("source", name, each.type) for name, each in self.sources.items()]
        products = [("product", name, each.type) for name, each in self.products.items()]
        return overview(title, [("store", self.store)], sources + products)

    def __str__(self) -> str:
        return repr(self)

    def _output_locations(self) -> tuple[str, ...]:
        """The paths that the project writes, or wrote for products that it no longer declares."""
        outputs = (
            each for name, product in self.products.items() for each in product.outputs(name)
        )
        in_store = (each.name.partition("/")[0] for each in outputs if not each.is_in_database)
        keys = {*_STORE_KEYS, *in_store}
        files = () if is_postgres(self.database) else ("", "-wal", "-shm", "-journal")
        return (
            *(f"{self.store.rstrip('/')}/{key}" for key in sorted(keys)),
            *(self.database + ending for ending in files),
        )

    @property
    def origin(self) -> Origin | None:
        """The file that the project was read from, if it was."""
        return self._origin

    @field_validator("notify", mode="before")
    @classmethod
    def _are_urls(cls, urls: Any) -> Any:
        urls = [urls] if isinstance(urls, str) else urls or []
        for number, url in enumerate(urls if isinstance(urls, list) else ()):
            if not (isinstance(url, str) and re.match(r"\w+://", url)):
                raise invalid("should be an Apprise URL, such as ntfys://HOST/TOPIC.", number)
        return urls

    @field_validator("scratch")
    @classmethod
    def _is_local(cls, scratch: str | None) -> str | None:
        if scratch and is_url(scratch):
            raise invalid("must be a local folder.")
        return scratch

    @field_validator("sources", "products", mode="before")
    @classmethod
    def _check_names(cls, blocks: Any) -> Any:
        seen: dict[str, str] = {}
        for name in blocks if isinstance(blocks, dict) else ():
            if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", str(name), re.ASCII):
                rule = "Names become paths: start with a letter or digit, and use those and - _ ."
                raise invalid(f"'{name}' cannot be a name. {rule}", name)
            if (other := seen.setdefault(str(name).lower(), name)) != name:
                raise invalid(f"differs from '{other}' only in letter case. Rename one.", name)
        return blocks or {}

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        for name, source in self.sources.items():
            try:
                source.check(self)
            except PydanticCustomError as error:
                keys = (error.context or {})["keys"]
                raise invalid(error.message(), "sources", name, *keys) from None
        return self

    @model_validator(mode="after")
    def _check_products(self) -> Self:
        writers: dict[Output, str] = {}
        for name, product in self.products.items():
            try:
                product.check(name, self)
                self._check_inputs(product)
                for output in product.outputs(name):
                    if (rival := writers.setdefault(output, name)) != name:
                        raise invalid(f"'{rival}' writes {output} too. Rename one.")
            except PydanticCustomError as error:
                keys = (error.context or {})["keys"]
                raise invalid(error.message(), "products", name, *keys) from None
        reads = {name: each.products_read(self) for name, each in self.products.items()}
        try:
            TopologicalSorter(reads).prepare()
        except CycleError as error:
            circle = error.args[1][::-1]
            problem = f"leads back to itself ({' reads '.join(circle)}). Break the circle."
            raise invalid(problem, "products", circle[0]) from None
        return self

    def _check_inputs(self, product: ProductNode) -> None:
        """Check that all it reads is declared, so that a plugin need not."""
        for need in product.needs():
            for _, source in need.resolve(self):
                source.check(self)
        known = [*self.sources, *self.products]
        for name in product.upstream():
            if name not in known:
                raise invalid(f"there is no source or product '{name}'. {suggest(name, known)}")

    def granule_sources(self, reference: str | Source) -> list[GranuleSource]:
        """A source of granules, then its fallback if it has one."""
        kind: Any = GranuleSource
        source: GranuleSource = self.source(reference, kind)
        if source.fallback is None:
            return [source]
        fallback = self.source(source.fallback, kind)
        if fallback.fallback is not None:
            raise invalid("has a fallback with a fallback of its own. Keep one.", "source")
        return [source, fallback]

    def source(self, reference: str | Source, kind: type[S], key: str = "source") -> S:
        """The source that a product names, or has written in place under `key`."""
        if isinstance(reference, str) and reference not in self.sources:
            hint = suggest(reference, self.sources)
            raise invalid(f"there is no source '{reference}'. {hint}", key)
        source = self.sources[reference] if isinstance(reference, str) else reference
        if not isinstance(source, kind):
            raise invalid(f"a source of type '{source.type}' cannot feed this product.", key)
        return source
