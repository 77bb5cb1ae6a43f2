"""What `adopt` does to a mosaic: moves its days to a new name, or accepts them after an edit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from strandline.core import claims
from strandline.core.outputs import FolderOutput
from strandline.errors import ProjectError
from strandline.mosaics import collection, edits
from strandline.mosaics.identity import IdentityHistory, is_another_grid
from strandline.mosaics.stored import DayKeys, product_folder, stored_days, stored_files
from strandline.tasks import counted

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.mosaics.product import Mosaic


def rename(name: str, former: str, product: Mosaic, context: Context) -> str:
    """Move a mosaic's days from its `former` name. It can be repeated after a kill.

    A day that both names have stays as it is in both.
    """
    store, old = context.store, FolderOutput(product_folder(former))
    if not old.exists(context):
        raise ProjectError(f"No mosaic is stored as '{former}', at {store.href(old.name)}.")
    claims.require_unclaimed(name, old, context)
    held, moved = stored_days(store, name), 0
    if not held:
        IdentityHistory(former, product, context).save(name)
    for day, files in stored_files(store, former).items():
        if day not in held:
            source, target = DayKeys(former, day), DayKeys(name, day)
            # An item names its product, so the next run writes it anew.
            store.delete([source.item])
            for key, new_key in zip(source.all(), target.all(), strict=True):
                if key in files and key != source.item:
                    store.move(key, new_key)
            moved += 1
    said = f"{counted(moved, 'day')} moved from '{former}'"
    if left := stored_files(store, former):
        return f"{said}, which keeps {counted(len(left), 'day')} that both have"
    store.delete([collection.key_of(former)])
    if not old.exists(context):
        old.delete(context)
        claims.release(old, context)
    return said


def accept(name: str, product: Mosaic, context: Context) -> str | None:
    """Take the user's word that the stored days are the quantity that is declared."""
    stored = stored_days(context.store, name)
    history = edits.examined_history(name, product, stored, {}, context)
    if not (outdated := edits.outdated_days(history, stored)):
        return None
    if any(is_another_grid(each, history.declared) for each in outdated.values()):
        command = " ".join(edits.backfill_command(name, outdated))
        raise ProjectError(
            f"{name}: {edits.describe(history, outdated)}. Days on another grid, or of another "
            f"period, cannot be adopted. Undo the edit, or rebuild them: strandline {command}"
        )
    history.accept(outdated.values())
    history.save()
    return f"{counted(len(outdated), 'day')} now count as the declared quantity"
