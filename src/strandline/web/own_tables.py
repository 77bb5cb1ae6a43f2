"""Which tables are a project's own, and so may be served."""

from __future__ import annotations

from strandline.core.claims import require_own
from strandline.core.context import Context
from strandline.core.outputs import Output
from strandline.core.project import Project
from strandline.errors import OwnershipError
from strandline.tasks import Ref

CLAIMS_ARE_READABLE = "SELECT has_table_privilege(to_regclass({}), 'SELECT')"


def is_bare(project: Project) -> bool:
    """Whether only a database was named, so that all of Strandline's tables in it are served."""
    return not (project.products or project.sources)


def own_tables(context: Context) -> dict[str, str]:
    """The product of each of the project's tables, less those that another project has written."""
    database, products = context.database, context.project.products
    # A role that is granted only some tables is already limited to what is meant to be served.
    has_claims = database.dialect != "postgis" or database.value(
        CLAIMS_ARE_READABLE.format(":name"), name=database.internal("receipts")
    )
    return {
        output.name: name
        for name, product in products.items()
        if product.uses_database
        for output in product.stored_outputs(name, context)
        if output.is_in_database and not (has_claims and _is_foreign(name, output, context))
    }


def _is_foreign(product: str, output: Output, context: Context) -> bool:
    try:
        require_own(Ref("products", product), [output], context)
    except OwnershipError:
        return True
    return False
