"""Filling the templates, for the whole page or for a notebook."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from toolchain.energy.fairness import cnn_samples_text
from toolchain.report import drawing, svg
from toolchain.report.charts import mer_chart, waterfall
from toolchain.report.drawings import draw_confusion, draw_energy, draw_raster
from toolchain.report.mesh import draw_mesh
from toolchain.support.units import counted, si


def render(result: dict[str, Any]) -> str:
    """The page for a result as `result.json` holds it."""
    return (
        _environment()
        .get_template("page.html")
        .render(result, curve=mer_chart(result), gap=waterfall(result), mesh=draw_mesh(result))
    )


def render_summary(result: dict[str, Any]) -> str:
    """The verdict and the layers, with a style that leaves the page around them as it is."""
    return _environment().get_template("summary.html").render(result)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("toolchain.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"COLOURS": drawing.COLOURS, "TEXT_PX": drawing.TEXT_PX, "svg": svg}
    environment.globals |= {draw.__name__: draw for draw in (draw_confusion, draw_energy, draw_raster)}
    environment.filters |= {
        "si": si,
        "whose_samples": cnn_samples_text,
        "joules": lambda value: si(value, "J"),
        "whole": "{:,.0f}".format,
        "plain": "{:,.4g}".format,
        "counted": counted,
        "percent": lambda part, whole=1: f"{part / whole if whole else 0:.1%}",
        "width": lambda part, whole: f"{part / whole if whole else 0:.3%}",
    }
    return environment
