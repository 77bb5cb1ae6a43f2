"""Finds the sites of different agencies that are one well, and says on what evidence."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, product
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pyproj import Geod

_USGS_NUMBER = re.compile(r"(?<!\d)(\d{6}) ?(\d{7}) ?(\d{1,2})(?!\d)")
_PADDING = re.compile(r"(?<![\d.])0+(?=\d)")
_GENERIC = {"well", "site", "station"}
_IN_A_NEST = {"shallow", "middle", "intermediate", "deep", "upper", "lower"}
_METHODS = ("declared", "usgs number", "alternate id", "name", "position")
"""The kinds of evidence, the strongest first."""
_ALTERNATE_M = 2000
"""How far off a site named as an alternate may lie. A permit may give only its square mile."""
_METRES_A_DEGREE = 110_000

Pair = tuple[int, int]


class WellSite(NamedTuple):
    """One agency's description of a well."""

    source: str
    id: str
    name: str | None = None
    longitude: float | None = None
    latitude: float | None = None
    well_depth: float | None = None
    elevation: float | None = None
    usgs_site_id: str | None = None
    alternate_site_id: str | None = None
    shared_id: str | None = None
    """The id as its register has it, where `id` is numbered to tell it from a repeat."""

    @property
    def label(self) -> str:
        return f"{self.source}:{self.id}"


class Tolerances(NamedTuple):
    """How far two descriptions of one well may differ."""

    distance_m: float
    depth_ft: float
    elevation_ft: float


class Link(NamedTuple):
    """The evidence that two sites are one well."""

    method: str
    metres: float
    pair: Pair
    evidence: str


@dataclass
class Crosswalk:
    """The wells that have several sites. Sites are given by their place in the list."""

    wells: dict[int, list[int]] = field(default_factory=dict)
    links: dict[int, list[Link]] = field(default_factory=lambda: defaultdict(list))
    candidates: dict[int, list[tuple[int, str]]] = field(default_factory=lambda: defaultdict(list))
    """The sites that may be the same well, each with the reason why it is not linked."""

    def members(self, site: int) -> list[int]:
        return self.wells.get(site, [site])

    def join(self, link: Link) -> None:
        members = sorted({*self.members(link.pair[0]), *self.members(link.pair[1])})
        self.wells |= dict.fromkeys(members, members)
        for site in link.pair:
            self.links[site].append(link)

    def doubt(self, pair: Pair, why: str) -> None:
        self.candidates[pair[0]].append((pair[1], why))
        self.candidates[pair[1]].append((pair[0], why))


def crosswalk(
    sites: Sequence[WellSite], within: Tolerances, same: Iterable[Pair], different: Iterable[Pair]
) -> Crosswalk:
    """Link the sites, on the strongest evidence first. Links do not chain: all must agree."""
    found, apart = Crosswalk(), {frozenset(pair) for pair in different}
    for pair in same:
        found.join(Link("declared", 0, pair, "declared the same"))
    if len({site.source for site in sites}) < 2:
        return found
    links = [*_shared_numbers(sites), *_alternates(sites, max(within.distance_m, _ALTERNATE_M))]
    for pair in _unplaced_namesakes(sites):
        found.doubt(pair, "the same name, but no location to compare")
    for pair, metres in _neighbours(sites, within.distance_m):
        first, second = sites[pair[0]], sites[pair[1]]
        evidence = f"{metres:.0f} m apart"
        if first.well_depth and second.well_depth:
            evidence += f", depths {first.well_depth:g} and {second.well_depth:g} ft"
        if conflict := _conflict(first, second, within):
            found.doubt(pair, f"{metres:.0f} m apart, but {conflict}")
        elif _names(first) & _names(second):
            links.append(Link("name", metres, pair, f"the same name, {evidence}"))
        elif first.well_depth and second.well_depth:
            links.append(Link("position", metres, pair, evidence))
        else:
            found.doubt(pair, f"{evidence}, but no depths to compare")

    def obstacle(link: Link) -> str | None:
        ours, theirs = map(found.members, link.pair)
        for pair in product(ours, theirs) if ours != theirs else ():
            first, second = sites[pair[0]], sites[pair[1]]
            if frozenset(pair) in apart:
                return "declared different"
            if link.method == "usgs number" and first.source != second.source:
                continue
            if first.source == second.source and link.method != "usgs number":
                return f"{first.source} has another site for that well"
            if conflict := _conflict(first, second, within):
                return f"{conflict} within the well"
            if link.method == "position" and _metres(first, second) > within.distance_m:
                return "too far from another site of that well"
        return None

    for method in _METHODS[1:]:
        own = sorted(link for link in links if link.method == method)
        rivals = Counter(key for link in own if not obstacle(link) for key in _claims(link, sites))
        for link in own:
            why = obstacle(link)
            if method != "usgs number" and any(rivals[key] > 1 for key in _claims(link, sites)):
                why = why or "another site fits too"
            if why:
                found.doubt(link.pair, f"{link.evidence}, but {why}")
            else:
                found.join(link)
    return found


def _claims(link: Link, sites: Sequence[WellSite]) -> list[tuple[int, str]]:
    """Each site of a link, with the source in which it has found a partner."""
    first, second = link.pair
    return [(first, sites[second].source), (second, sites[first].source)]


def _conflict(first: WellSite, second: WellSite, within: Tolerances) -> str | None:
    for what, ours, theirs, most in (
        ("depths", first.well_depth, second.well_depth, within.depth_ft),
        ("elevations", first.elevation, second.elevation, within.elevation_ft),
    ):
        if ours and theirs and abs(ours - theirs) > most:  # Agencies write 0 for unknown.
            return f"{what} of {ours:g} and {theirs:g} ft"
    numbers = _usgs_numbers(first), _usgs_numbers(second)
    if all(numbers) and set.isdisjoint(*numbers):
        return f"the USGS numbers {min(numbers[0])} and {min(numbers[1])}"
    names = _names(first), _names(second)
    for our_name, their_name in product(*map(sorted, names)) if set.isdisjoint(*names) else ():
        if _are_siblings(our_name.split(), their_name.split()):
            return f"the names '{our_name}' and '{their_name}'"
    return None


def _are_siblings(ours: list[str], theirs: list[str]) -> bool:
    """Whether names differ only as those in one field or nest do: MW-1 and MW-2, or 3A and 3B."""
    if len(ours) != len(theirs) or ours[0] != theirs[0]:
        return False
    if ours[0] in _GENERIC and len(ours[1]) != len(theirs[1]):
        return False  # `Well 7` and `Well 1204` are two agencies' own numbers.
    differing = [
        word for pair in zip(ours, theirs, strict=True) if len({*pair}) > 1 for word in pair
    ]
    return all(each.isdigit() or len(each) == 1 or each in _IN_A_NEST for each in differing)


def _usgs_numbers(site: WellSite) -> set[str]:
    text = f"{site.id}|{site.name}|{site.usgs_site_id}|{site.alternate_site_id}"
    return set(map("".join, _USGS_NUMBER.findall(text)))


def _names(site: WellSite) -> set[str]:
    return _plain((site.shared_id or site.id, site.name))


def _plain(names: Iterable[str | None]) -> set[str]:
    """Names less their case, punctuation and padding. A bare number is no name."""
    texts = (_PADDING.sub("", text.lower()) for text in names if text)
    words = (re.findall(r"[^\W\d_]+|\d+", text) for text in texts)
    # A word such as `Well` or `Windmill` names many wells.
    return {" ".join(each) for each in words if len(each) > 1}


def _shared_numbers(sites: Sequence[WellSite]) -> Iterator[Link]:
    holders = defaultdict(list)
    for place, site in enumerate(sites):
        for number in _usgs_numbers(site):
            holders[number].append(place)
    for number, places in holders.items():
        for first, second in combinations(places, 2):
            if sites[first].source != sites[second].source:
                metres = _metres(sites[first], sites[second])
                evidence = f"the USGS number {number}" + (f", {metres:.0f} m apart" * (metres > 0))
                yield Link("usgs number", metres, (first, second), evidence)


def _alternates(sites: Sequence[WellSite], most: float) -> Iterator[Link]:
    """The links from sites to those of other sources that they name, within a distance."""
    naming = defaultdict(list)
    for place, site in enumerate(sites):
        for text in re.split(r"[,;|]", site.alternate_site_id) if site.alternate_site_id else ():
            for name in _plain([text]):
                naming[name].append((place, text.strip()))
    pairs = {
        (min(place, other), max(place, other)): text
        for place, site in enumerate(sites if naming else ())
        for name in sorted(_names(site))
        for other, text in naming.get(name, ())
        if sites[other].source != site.source
        and None not in (site.longitude, sites[other].longitude)
    }
    for pair, text in pairs.items():
        if (metres := _metres(sites[pair[0]], sites[pair[1]])) <= most:
            evidence = f"the alternate id {text}, {metres:.0f} m apart"
            yield Link("alternate id", metres, pair, evidence)


def _unplaced_namesakes(sites: Sequence[WellSite]) -> list[Pair]:
    """The pairs from different sources that share a name, where either has no location."""
    unplaced = defaultdict(list)
    for place, site in enumerate(sites):
        for name in _names(site) if site.longitude is None else ():
            unplaced[name].append(place)
    pairs = {
        (min(place, other), max(place, other))
        for place, site in enumerate(sites if unplaced else ())
        for name in _names(site)
        for other in unplaced.get(name, ())
        if sites[other].source != site.source
    }
    return sorted(pairs)


def _neighbours(sites: Sequence[WellSite], most: float) -> Iterator[tuple[Pair, float]]:
    """The pairs of sites from different sources within a distance, in metres."""
    import numpy as np
    import shapely

    x, y = (np.array([site[axis] for site in sites], float) for axis in (3, 4))
    sources = np.array([site.source for site in sites], object)
    groups = [
        np.flatnonzero((sources == each) & np.isfinite(x + y)) for each in dict.fromkeys(sources)
    ]
    for place, theirs in enumerate(groups[1:], 1):
        ours = np.concatenate(groups[:place])
        north = most / _METRES_A_DEGREE
        east = north / np.cos(np.radians(np.minimum(abs(y[ours]) + north, 89.99)))
        boxes = shapely.box(x[ours] - east, y[ours] - north, x[ours] + east, y[ours] + north)
        hits = shapely.STRtree(np.asarray(shapely.points(x[theirs], y[theirs]))).query(boxes)
        first, second = ours[hits[0]], theirs[hits[1]]
        metres = _ellipsoid().inv(x[first], y[first], x[second], y[second])[2]
        for a, b, distance in sorted(zip(first.tolist(), second.tolist(), metres, strict=True)):
            if distance <= most:
                yield (a, b), float(distance)


def _metres(first: WellSite, second: WellSite) -> float:
    """The distance between two sites, or 0 if either has no location."""
    if first.longitude is None or second.longitude is None:
        return 0
    return float(_ellipsoid().inv(*first[3:5], *second[3:5])[2])


@cache
def _ellipsoid() -> Geod:
    from pyproj import Geod

    return Geod(ellps="WGS84")
