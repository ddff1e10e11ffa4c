"""The stages of a draft, from tables to the sections of a manifest."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from pathrec.errors import InputError
from pathrec.loaders import words
from pathrec.loaders.drafting.draft import Draft
from pathrec.loaders.drafting.ends import is_matrix, pair_ends
from pathrec.loaders.drafting.exports import Export
from pathrec.loaders.drafting.fields import Field
from pathrec.loaders.drafting.files import frame_export, read_exports
from pathrec.loaders.drafting.joins import FITS, Listing, find_listings, references
from pathrec.loaders.drafting.links import Links
from pathrec.loaders.drafting.nodes import NodeDrafter
from pathrec.loaders.drafting.pairs import PairDrafter


def drafted(source: pd.DataFrame | Sequence[Path], folder: Path) -> Draft:
    """For a manifest in that folder."""
    exports, notes = ([frame_export(source)], []) if isinstance(source, pd.DataFrame) else read_exports(source)
    draft = Draft(exports, folder, notes)
    listings = find_listings(exports)
    listed = {listing.export for listing in listings}
    tables = sorted((export for export in exports if export not in listed), key=lambda export: -len(export.table))
    for export in tables:
        _join_orders(export, listings)
    further = _join_second_tables(draft, listings)

    links = Links(draft, listings)
    nodes = NodeDrafter(links)
    pairs = PairDrafter(links, nodes)
    for export in tables:
        try:
            pairs.add(export, pair_ends(export))
        except InputError as reason:
            draft.leave_out(export, str(reason))
    has_pairs = bool(draft.relations)
    if not has_pairs:
        links.reached.update(listings)
    nodes.add_listings(further)
    if not draft.relations:
        wide = [f"{listing.export} looks like a matrix." for listing in listings if is_matrix(listing.export)]
        raise InputError(
            f"Nothing in {', '.join(map(str, exports))} has two columns of ids, such as user and item. "
            "Add the ratings or events, with a row for each pair. For published data, use `load --preset`."
            + "".join(f"\n  {note}" for note in [*draft.notes, *wide])
        )
    if not has_pairs:
        draft.doubt(
            "There are no interactions: no file has a row for each pair of a user and an item. This draft serves "
            "`similar`; to recommend, add the ratings or events."
        )
    pairs.choose_interactions()
    links.note_widened_ids()
    draft.close()
    return draft


def _join(export: Export, on: Field, other: Export, key: Field) -> bool:
    if isinstance(on.label, str) and isinstance(key.label, str) and on.is_widened == key.is_widened:
        with suppress(InputError):  # such as a key that is listed twice
            export.join(on, other, key)
            return True
    return False


def _join_orders(export: Export, listings: list[Listing]) -> None:
    """Order lines reach their customer and their time through the table of orders."""
    if any(field.role is words.USERS and field.is_id for field in export.fields):
        return
    for field in export.fields:
        for _, share, listing, key in references(field, field.subject, listings)[:1]:
            users = [one for one in listing.export.fields if one.role is words.USERS and one.is_id]
            is_order = users and listing.role is None and words.BASKETS & {*listing.export.words, *key.words}
            if is_order and share > 0.5 and _join(export, field, listing.export, key):
                listings.remove(listing)
                for one in export.fields:  # the new columns may refer to tables too
                    one.is_key |= any(r.strength > FITS for r in references(one, one.subject, listings))
                return


def _join_second_tables(draft: Draft, listings: list[Listing]) -> list[Listing]:
    """A further table of the same nodes adds its columns. Gives those that cannot be joined."""
    first: dict[str, Listing] = {}
    further = []
    for listing in [listing for listing in listings if listing.node]:
        main = first.setdefault(listing.node, listing)
        if main is listing:
            continue
        listings.remove(listing)
        if listing.key.share_in(main.key) < 0.5:
            reason = f"{listing.export} lists other {listing.node} nodes than {main.export}. If the two have the "
            draft.leave_out(listing.export, reason + "same columns, list both in one `file`.")
        elif all(f.is_id and len(f.distinct) >= 0.9 * f.filled * len(f.cells) for f in listing.export.fields):
            draft.leave_out(listing.export, f"{listing.export} has only further ids of {listing.node} nodes.")
        elif not _join(main.export, main.key, listing.export, listing.key):
            further.append(listing)
    return further
