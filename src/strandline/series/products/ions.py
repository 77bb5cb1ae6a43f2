"""Hardness, the sodium adsorption ratio, the ion balance and the water type of one analysis."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping
from typing import Any

from strandline.series.harmonise.analytes import ANALYTES

Amounts = Mapping[str, float]

CATIONS = ("calcium", "magnesium", "sodium", "potassium")
MAJOR = (*CATIONS, "bicarbonate", "chloride", "sulfate")
"""The ions that a balance needs. A missing carbonate counts as none."""
WEIGHTS = {name: ANALYTES[name].units["meq/l"] for name in (*MAJOR, "carbonate")}
WEIGHTS |= {"alkalinity": 50.04, "nitrate": 14.007}
"""The mg in one meq. Alkalinity is as CaCO3, and nitrate as N."""
SHARES = ("ca_pct", "mg_pct", "na_k_pct", "hco3_pct", "cl_pct", "so4_pct")

_NEGLIGIBLE = 0.05
"""The largest share of a sum that non-detects could make up, for them to count as none."""
_HARDNESS = (60, 120, 180), ("soft", "moderate", "hard", "very hard")
_SAR = (10, 18, 26), ("low", "medium", "high", "very high")
_BALANCE = (5, 10), ("balanced", "acceptable", "suspect")


def missing(names: Collection[str]) -> list[str]:
    """The ions that a balance needs besides these. Alkalinity stands in for bicarbonate."""
    spared = "bicarbonate" if "alkalinity" in names else None
    return [name for name in MAJOR if name not in names and name != spared]


def analysis(measured: Amounts, limits: Amounts, doubted_carbonate: float = 0) -> dict[str, Any]:
    """What follows from concentrations and non-detects' limits, in mg/L. The rest is left out.

    `doubted_carbonate` is how much carbonate there may be, by a result that cannot be used.
    """
    meq = dict.fromkeys(limits, 0.0) | {name: mg / WEIGHTS[name] for name, mg in measured.items()}
    lacking = missing(meq)
    row: dict[str, Any] = {**measured, "missing_ions": ", ".join(lacking) or None}
    row["non_detects"] = ", ".join(_non_detect(*each) for each in sorted(limits.items())) or None

    def is_known(*names: str) -> bool:
        """Whether the sum of these ions is known, closely enough."""
        if not all(map(meq.__contains__, names)):
            return False
        doubt = limits and sum(limits[name] / WEIGHTS[name] for name in names if name in limits)
        return not doubt or doubt <= _NEGLIGIBLE * sum(meq[name] for name in names)

    if is_known("calcium", "magnesium"):
        hardness = 2.497 * measured.get("calcium", 0) + 4.118 * measured.get("magnesium", 0)
        row["hardness"] = hardness
        row["hardness_class"] = _HARDNESS[1][bisect_right(_HARDNESS[0], hardness)]
        if hardness and is_known("sodium"):
            sar = meq["sodium"] / math.sqrt((meq["calcium"] + meq["magnesium"]) / 2)
            row |= {"sar": sar, "sar_class": _SAR[1][bisect_right(_SAR[0], sar)]}
    base = "bicarbonate" if "bicarbonate" in meq else "alkalinity"
    if not lacking and is_known(*CATIONS) and is_known(base, "chloride", "sulfate"):
        # Alkalinity already includes the carbonate.
        carbonates = meq[base] + (meq.get("carbonate", 0) if base == "bicarbonate" else 0)
        cations = {"Ca": meq["calcium"], "Mg": meq["magnesium"]}
        cations["Na"] = meq["sodium"] + meq["potassium"]
        anions = {"HCO3": carbonates, "Cl": meq["chloride"], "SO4": meq["sulfate"]}
        doubt = max(0, doubted_carbonate, limits.get("carbonate", 0)) / WEIGHTS["carbonate"]
        if base == "alkalinity" or doubt <= _NEGLIGIBLE * sum(anions.values()):
            row |= _balance(cations, anions, meq.get("nitrate", 0))
    return row


def _balance(cations: Amounts, anions: Amounts, nitrate: float) -> dict[str, Any]:
    plus, minus = sum(cations.values()), sum(anions.values())
    if not (plus and minus):
        return {}
    balance = 100 * (plus - minus - nitrate) / (plus + minus + nitrate)
    shares = [100 * each / plus for each in cations.values()]
    shares += [100 * each / minus for each in anions.values()]
    grade = _BALANCE[1][bisect_left(_BALANCE[0], abs(balance))]
    return dict(zip(SHARES, shares, strict=True)) | {
        "cations": plus,
        "anions": minus + nitrate,
        "ion_balance": balance,
        "major_ion_balance": 100 * (plus - minus) / (plus + minus),
        "balance_class": grade,
        "water_type": None if grade == "suspect" else f"{_dominant(cations)}-{_dominant(anions)}",
    }


def _dominant(amounts: Amounts) -> str:
    half = sum(amounts.values()) / 2
    return next((name for name, amount in amounts.items() if amount > half), "mixed")


def _non_detect(name: str, limit: float) -> str:
    return name if math.isnan(limit) else f"{name} <{limit:g}"
