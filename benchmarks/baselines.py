"""The ranking baselines on the fixed splits, with their settings chosen on validation rows.

python benchmarks/baselines.py --data DIR
"""

import argparse
import os
import tempfile
from pathlib import Path

from hoprec import network, report, split_rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared"))
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as home:
        os.environ["PATHREC_HOME"] = home
        for name in "ml-1m-liked", "citeulike":
            dataset = network(name, split_rows(data, name))
            for model in "popular", "itemknn", "rp3beta", "ease":
                run = report(data, dataset, model, model)
                print(f"  {run.model}, {run.record['seconds']:.1f} s in all")


if __name__ == "__main__":
    main()
