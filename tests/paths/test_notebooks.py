"""The example notebook, and how results look in one."""

import ast
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import nbformat
import pytest
from IPython.core.formatters import DisplayFormatter

import pathrec
from tests.graphs import as_dataset, make_graph

MARKUP = "<script>$5 or $10</script>"


def value_of(cell, names):
    """Runs a cell in this process, and gives what a notebook shows for its last expression."""
    *statements, last = ast.parse(cell).body
    exec(compile(ast.Module(statements, []), "cell", "exec"), names)
    value = eval(ast.unparse(last), names)
    return None if value is None else DisplayFormatter().format(value)[0]


def test_the_example_notebook_runs_and_leaves_nothing(db):
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "explore.ipynb", as_version=4)
    nbformat.validate(notebook)
    names = {}
    values = [value_of(cell.source, names) for cell in notebook.cells if cell.cell_type == "code"]
    shown = [data for data in values if data]
    assert sum("image/png" in data for data in shown) == 3
    assert all("text/html" in data or "image/png" in data for data in shown)
    assert any("The Midnight Letter" in data["text/plain"] for data in shown)
    assert db.datasets().empty
    assert pathrec.list_runs().empty


def test_names_stay_text(films):
    odd = as_dataset(make_graph({MARKUP: ("User", "Movie", [(1, 1), (1, 2), (2, 1)])}, name=MARKUP))
    results = [odd, odd.path("UMU"), odd.train("popular", split="none")]
    results += [films.why("MGM", 1, 5), films.paths_between(1, 5, source="M"), odd.subgraph("UMU", 1, 2)]
    for result in results:
        assert MARKUP in repr(result)
        assert "&lt;script&gt;$5 or $10" in result._repr_html_()
        assert "<script" not in result._repr_html_()


def texts(figure):
    assert figure._repr_png_().startswith(b"\x89PNG")
    return [text.get_text() for axes in figure.axes for text in [*axes.texts, *axes.get_yticklabels()]]


def test_plots(films):
    assert {"Movie (M)\n6", "RATED  11\n1 to 5"} <= set(texts(pathrec.plot(films)))
    assert {"The Matrix", "User 8", "1", "2"} <= set(texts(pathrec.plot(films.subgraph("MUM", 3, 5))))

    run = films.train("bias", split="none")
    explanation = run.explain(42, 5)
    figure = pathrec.plot(explanation)
    widths = [bar.get_width() for bar in figure.axes[0].patches]
    assert widths == pytest.approx([*explanation.parts["contribution"], explanation.score])
    assert set(explanation.parts["reading"]) < set(texts(figure))

    learned = films.train("hoprec", settings={"walks": 2000, "dimensions": 4}, split="none")
    drawn = {axes.get_title(): axes for axes in pathrec.plot(learned).axes}
    losses = [y for line in drawn["Training loss"].lines for y in line.get_ydata()]
    assert losses == learned.curves["loss"].dropna().tolist()
    tried = [{"stage": "fit", "step": 1, "shrink": 30, "validation": 0.1}, {"stage": "fit", "step": 2, "shrink": 3}]
    tried[1]["validation"] = 0.2
    [axes] = pathrec.plot(replace(learned, info=replace(learned.info, curves=tried, settings={"shrink": 3}))).axes
    assert (axes.get_xlabel(), [*axes.lines[0].get_ydata()]) == ("shrink", [0.2, 0.1]) and "NDCG" in axes.get_title()

    for nothing, message in [(run, "no curves"), (films.subgraph("UMU", 42, 9), "nothing to draw"), (1, "Cannot plot")]:
        with pytest.raises(pathrec.InputError, match=message):
            pathrec.plot(nothing)


def test_texts_in_plots_neither_meet_nor_leave_the_figure():
    long = f"{MARKUP} costs $x^$,\nand the name goes on for a good while" * 2
    ratings = [(user, f"{film} {long}", film) for user in (long, 2) for film in range(1, 6)]
    relations = {"RATED": ("User", "Movie", ratings), "FOLLOWS": ("User", "User", [(long, 2)])}
    relations |= {f"HAS_{kind.upper()}": ("User", kind, [(2, 1)]) for kind in ["Age", "Gender", "Occupation"]}
    relations |= {f"film.film.relation_{number}": ("Movie", long, [(1, 1)]) for number in range(24)}
    odd = as_dataset(make_graph(relations, name=long))
    for result in [odd, odd.subgraph("UMU", long, 2), odd.train("bias", split="none").explain(long, f"1 {long}")]:
        figure = pathrec.plot(result)
        figure.draw_without_rendering()
        shown = [text for text in [*figure.texts, *figure.axes[0].texts] if text.get_text()]
        assert any(MARKUP[:20] in text.get_text() for text in shown)
        extents = [text.get_window_extent() for text in shown]
        assert all(figure.bbox.contains(*corner) for extent in extents for corner in extent.corners())
        assert not any(one.overlaps(other) for one, other in combinations(extents, 2))
