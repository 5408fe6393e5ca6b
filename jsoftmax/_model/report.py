"""An evaluation as text."""

from typing import Any

from jsoftmax._model.text import format_table

_MANY_CLASSES = 20  # a longer table is not taken in at a glance
_LISTS = {"most_confused": "Most confused pairs", "worst_classes": "Worst classes, by F1"}
_FORMATS = {"label": "", "predicted": "", "support": ".10g", "weight": ".10g"}


def format_report(facts: dict[str, Any], scores: tuple[str, ...]) -> str:
    """These `scores` of `Evaluation.to_dict`, and its tables."""
    lines = []
    for name in scores:
        title = name.replace("_k_", f"-{facts['k']} ").replace("_", " ")
        error = f" ± {bound:.1e}" if (bound := facts.get(f"{name}_error")) else ""
        lines.append(f"{title:<18} {_cell(name, facts[name])}{error}")
    tables = [_table(facts["per_class"])]
    if len(facts["per_class"]) > _MANY_CLASSES:
        lead = [f"{title}\n{_table(facts[name])}" for name, title in _LISTS.items() if facts[name]]
        tables = [*lead, f"All classes\n{tables[0]}"]
    return "\n\n".join(["\n".join(lines), *tables])


def _table(rows: list[dict[str, Any]]) -> str:
    return format_table(list(rows[0]), [[_cell(*item) for item in row.items()] for row in rows])


def _cell(name: str, value: Any) -> str:
    return "-" if value is None else format(value, _FORMATS.get(name, ".4f"))
