"""A report on some runs, to download."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

import pathrec
from pathrec.web.service import Serving, asks_database

router = APIRouter(tags=["Runs"])


@router.get("/report", response_class=HTMLResponse)
@asks_database
def report(
    service: Serving,
    run: Annotated[list[str], Query(max_length=20, description="Those of one split are tested against the first.")],
    metric: Annotated[str | None, Query(description="The default is rmse, mrr or ndcg@10.")] = None,
) -> HTMLResponse:
    """One HTML file with the data, the split, the results and how to repeat them. It holds no user's id or history."""
    for name in run:
        service.runs.info(name)  # a name, and never a folder's path
    return HTMLResponse(
        pathrec.report(run, metric=metric), headers={"Content-Disposition": 'attachment; filename="report.html"'}
    )
