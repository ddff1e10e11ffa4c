"""The report to hand on, and results in a notebook."""

import re
import shutil
import tomllib
from html.parser import HTMLParser
from pathlib import Path

import pytest

import pathrec
from pathrec.job import Job, read_job
from tests.graphs import as_dataset, make_graph
from tests.jobs.own_models import Favours
from tests.jobs.test_released_runs import RUNS
from tests.web.names import MARKUP
from tests.web.serving import answer, client_of

HARMLESS = (
    "html head meta title style body main div h1 h2 h3 p b br pre table thead tbody tr th td "
    "figure figcaption svg line polyline circle text"
)


class Read(HTMLParser):
    """The texts of a page, which may hold nothing that runs or loads."""

    def __init__(self, html):
        super().__init__()
        self.texts = []
        self.feed(html)
        self.text = "\n".join(self.texts)
        assert "url(" not in html and not re.search(r"\b(nan|inf|None)\b", html)

    def handle_starttag(self, tag, attributes):
        assert tag in HARMLESS.split() and not any(re.match("on|src|href", name) for name, _ in attributes)

    def handle_data(self, text):
        self.texts.append(text)

    def after(self, text, count):
        at = self.texts.index(text)
        return self.texts[at + 1 : at + 1 + count]


@pytest.fixture
def private(rows):
    edges = [(f"person-{user}", f"{MARKUP}{item}", rating) for user, item, rating in rows]
    friends = [(f"person-{user}", f"person-{other}") for user in range(60) for other in range(user % 6, user, 6)]
    return as_dataset(make_graph({"RATED": ("User", "Movie", edges), "KNOWS": ("User", "User", friends)}, name=MARKUP))


def figure(run, metric):
    return "{:.4f} ({:.4f} to {:.4f})".format(run.metrics[metric], *run.record["intervals"][metric])


def test_a_report_holds_each_kind_of_run_and_no_user(private, home, tmp_path, cli):
    files = [tmp_path / "secret-folder" / name for name in ("train.csv", "test.csv")]
    files[0].parent.mkdir()
    for file, (_, part) in zip(files[::-1], private.split().groupby("part"), strict=False):
        part.drop(columns="part").to_csv(file, index=False)
    runs = {
        "ease": private.train("ease", run="ease"),
        "worse": private.train("popular", run="worse"),
        "bias": private.train("bias", run="bias"),
        "link": private.train("popular", run="link", target="KNOWS"),
        "untested": private.train("popular", run="untested", split="none"),
        "files": private.train("popular", run="files", split="files:{},{}".format(*files)),
        "own": private.tune(Favours, run="own", trials=2, settings={"paths": [str(tmp_path)]}),
    }
    out = tmp_path / "report.html"
    html = pathrec.report(*runs.values(), out=out)
    page = Read(html)
    assert html == out.read_text(encoding="utf-8") and f"Report on {MARKUP}" in page.texts
    assert not any(secret in html for secret in ("person-", "secret-folder", str(home), str(tmp_path)))
    for name, metric in [("ease", "ndcg@10"), ("bias", "rmse"), ("link", "mrr"), ("files", "ndcg@10")]:
        assert page.after(name, 4)[2:] == [metric, figure(runs[name], metric)]
    assert page.after("untested", 3) == ["popular", "none", "not tested"]

    paired = pathrec.compare("ease", "worse", "own").readable()
    assert page.texts.count("Paired differences") == 1 and set(paired["difference"][1:]) < set(page.texts)
    assert re.search(r"-0\.\d+ worse: worse", page.text)
    band = next(band for band in runs["ease"].record["slices"] if band["by"] == "user")
    assert page.after(band["interactions"], 3) == [str(band["count"]), "ndcg@10", f"{band['ndcg@10']:.4f}"]
    assert page.after("coverage@10", 1) == [f"{runs['ease'].metrics['coverage@10']:.4f}"]
    job = next(text for text in page.texts if text.startswith("format = 1"))
    assert not Job.checked(read_job(runs["ease"].folder / "job.toml")).differences(
        Job.checked({key: value for key, value in tomllib.loads(job).items() if key != "format"})
    )

    done = cli("report", "ease", "--user", "person-7", "--metric", "recall@20", "--out", out)
    asked = Read(out.read_text(encoding="utf-8"))
    assert done.status == 0 and set(re.findall(r"person-\d+", asked.text)) == {"person-7"}
    assert asked.after("ease", 3)[2] == "recall@20"
    assert set(runs["ease"].recommend(["person-7"], 10)["item"]) < set(asked.texts)


def test_released_runs_have_a_report_with_their_blend_and_curves(home):
    page = Read(pathrec.report(RUNS))
    assert str(RUNS[0].parents[1]) not in page.text and all(f"The run {run.name}" in page.texts for run in RUNS)
    assert page.after("rp3beta", 2) == ["yes", "0.6620"]
    assert "Training loss, by walks" in page.text and "Loss on the validation rows, by candidates" in page.text

    shutil.copytree(RUNS[0], home / "runs" / "copy")
    client = client_of()
    served = client.get("/report", params={"run": ["copy", "copy"]})
    assert served.text == pathrec.report("copy", "copy") and "copy (2): within noise" in served.text
    answer(client.get("/report", params={"run": str(RUNS[0])}), 404)


def test_a_report_refuses_bad_input_and_loses_no_file(tmp_path):
    data = tmp_path / "ratings.csv"
    data.write_text("kept")
    for arguments, complaint in [
        ({"out": data}, "must end in .html"),
        ({"out": Path(data, "x.html")}, "Cannot write"),
        ({"metric": "ndgc@10"}, "ndgc@10"),
        ({"users": "nobody"}, "nobody"),
    ]:
        with pytest.raises(pathrec.InputError, match=complaint):
            pathrec.report(RUNS[0], **arguments)
    with pytest.raises(pathrec.InputError, match="at least one"):
        pathrec.report([])
    assert data.read_text() == "kept"


def test_evaluations_and_comparisons_show_themselves(private):
    mean, bias = private.train("mean", run="a"), private.train("bias", run="b")
    shown = Read(bias.evaluate()._repr_html_())
    assert shown.after("rmse", 1) == [f"{bias.metrics['rmse']:.4f}"] and "By training interactions:" in shown.texts
    assert "b: better" in Read(pathrec.compare(mean, bias)._repr_html_()).text
    assert "no test results" in pathrec.Evaluation(MARKUP)._repr_html_()
    Read(pathrec.Evaluation(MARKUP)._repr_html_())
