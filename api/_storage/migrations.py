"""Each step from one version of the saved format to the next. A step edits what it is given."""

from typing import Any

import numpy as np

# How the warnings of versions 1 to 4 began, by subject. Any other was about the fit.
_ABOUT_ROWS = (
    "Every task has one row",
    "Features that never vary",
    "The features ",
    "Column ",
    "Tasks with one class only",
    "Tasks with no successes",
    "Tasks whose counts are all zero",
)
_ABOUT_MIXING = ("R-hat is", "The effective sample size")


def _from_1(header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Version 1 held only `em` on trees, and its root had no correlations."""
    grown = header.pop("grown_trees")
    header.update(form="trees", learned=grown > 0, checks={}, target_square=None, seconds=None)
    header["hyperparameters"] = [name[6:] for name in arrays if name.startswith("hyper_")]
    for number, name in enumerate(header["hyperparameters"]):
        arrays[f"hyper_{number}"] = arrays.pop(f"hyper_{name}")
    arrays["root_factor"] = np.diag(arrays.pop("root_sds"))
    for name in ("parents", "lengths"):
        arrays[f"tree_{name}"] = arrays[name][: grown or 1]


def _from_2(header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Version 2 had one noise for all tasks, and so kept one mean of y²."""
    header["model"].get("fields", {})["noise_spread"] = 0.0
    mean = header.pop("target_square")
    header["target_squares"] = None if mean is None else [mean * float(arrays["rows"].sum())]


def _from_3(header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Version 3 had one likelihood for each kind of target, and so did not name it. Every
    weight varied by task.

    Its defaults are written out where they have changed, so that a refit is of the same model.
    """
    model, method = header["model"], header["method"]
    priors = model.get("fields", {})
    if model.get("name") == "weight-diffusion":
        priors["tree_share"] = 1.0
        if method["name"] == "em":
            method["fields"]["tree_search"] = "greedy"
    reads_priors = method["name"] in ("em", "nuts")
    for name in ("correlation", "weight_correlation") if reads_priors else ():
        is_default = priors.get(name) == {"class": "LKJ", "arguments": {"eta": None}}
        if is_default and not (name == "correlation" and priors.get("covariance")):
            priors[name]["arguments"]["eta"] = 1.0 + 15 * len(arrays["unit"])

    target = header["schema"]["target"]
    target["likelihood"] = "gaussian" if target["classes"] is None else "logistic"
    header["schema"]["structure"] = {"shared": [], "settled": True, "smooth": [], "groupings": []}
    header["schema"]["formula"] = None
    for column in header["schema"]["columns"]:
        column["first"] = 0
    header.update(splines=[], has_terms=False)


def _subject_of(warning: str) -> str:
    if warning.startswith(_ABOUT_ROWS):
        return "rows"
    return "mixing" if warning.startswith(_ABOUT_MIXING) or "draws diverged" in warning else "fit"


def _from_4(header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Version 4 doubted only the cut points, and did not let the terms drift with them. Its
    warnings were bare text.

    Its defaults are written out where they have changed, so that a refit has the same priors.
    """
    header["warnings"] = [(_subject_of(text), text) for text in header["warnings"]]
    level_sds = arrays.pop("level_sds", np.zeros(0))
    arrays["level_covariance"] = np.diag(level_sds**2)
    if "drift" in arrays:
        count, _, size = arrays["drift"].shape
        arrays["doubt_weights"] = arrays.pop("drift")
        arrays["doubt_log_parameters"] = arrays.pop("drift_logs")
        arrays["doubt_terms"] = np.zeros((count, len(arrays.get("term_shift", ()))))
        arrays["doubt_level_covariance"] = np.zeros((count, len(level_sds), len(level_sds)))
        arrays["doubt_mean_covariance"] = np.zeros((count, size, size))
        arrays["doubt_step_covariance"] = np.zeros((count, size, size))
        arrays["doubt_noise_variance"] = np.zeros(count)

    priors = header["model"].get("fields", {})
    shared = header["schema"]["structure"]["shared"]
    if shared and priors.get("shared_scale", 0) is None:
        priors["shared_scale"] = 2.5
    columns = [each for each in header["schema"]["columns"] if each["name"] not in shared]
    size = 1 + sum(len(each["levels"] or [None]) for each in columns)
    is_default = priors.get("correlation") == {"class": "LKJ", "arguments": {"eta": None}}
    reads_priors = header["method"]["name"] in ("em", "nuts")
    if is_default and size > 2 and reads_priors and not priors.get("covariance"):
        priors["correlation"]["arguments"]["eta"] = 1.0 + size * min((size / 2) ** 3, 15)
    _fill_in_4(header)
    _list_terms_of_4(header, arrays)


def _fill_in_4(header: dict[str, Any]) -> None:
    """Add the keys that a file of version 4 may lack."""
    schema = header["schema"]
    target = schema["target"]
    header.update(outline=None, companions={}, level_bases={}, correlated_bars=[])
    for name, absent in (("by_outcome", {}), ("rating_shares", ()), ("sampling_variance", 0.0)):
        header.setdefault(name, absent)
    schema.setdefault("codes", {"everywhere": [], "by_column": {}, "found": {}, "ranges": {}})
    unused: dict[str, Any] = {
        "ratings": None,
        "extras": {},
        "outcomes": [],
        "choices": [],
        "is_share": False,
    }
    schema["target"] = unused | {"relative_weights": False, "weight_unit": 1.0} | target
    if schema["formula"] is not None:
        schema["formula"].setdefault("extras", [])
        schema["formula"].update(task=None, response=None, terms=None)


def _list_terms_of_4(header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Version 4 kept three kinds of term apart, and a spline had only its knots and loadings."""
    schema = header["schema"]
    structure = schema.pop("structure")
    terms = []
    if structure["shared"]:
        terms.append({"kind": "shared", "name": "shared", "features": structure["shared"]})
    owners = [each["name"] for each in schema["columns"] for _ in each["levels"] or [None]]
    plain = {"axis": {"origin": 0.0, "unit": 0.0}, "tilt": None, "beyond": None}
    for name, spline in zip(structure["smooth"], header.pop("splines"), strict=True):
        place = 1 + owners.index(name)
        scale = {key: float(arrays[key][place]) for key in ("centre", "unit")}
        terms.append(
            {"kind": "spline", "name": name, "spline": plain | spline, "size": None} | scale
        )
    intercepts = {"kind": "grouping", "bars": [["intercept"]], "is_nested": False}
    terms += [intercepts | each for each in structure["groupings"]]
    schema.update(terms=terms, settled=structure["settled"], search="off")


MIGRATIONS = {1: _from_1, 2: _from_2, 3: _from_3, 4: _from_4}
