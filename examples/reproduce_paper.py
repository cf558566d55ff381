"""The experiments of Daumé (2009), section 4, from the raw files, and its two open problems.

    python examples/reproduce_paper.py [--data-dir DIR] [--out DIR] [--jobs N] [--quick]

Run it again to go on after a stop. docs/how-it-works/experiments.md has the design and results.
"""

import argparse
from pathlib import Path

from paper.figures import draw_all
from paper.plan import FULL, QUICK
from paper.running import run
from paper.tables import as_markdown

import taskgrove as tg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", type=Path, help="default: $TASKGROVE_DATA, or a download")
    parser.add_argument("--out", type=Path, default=Path("paper-results"))
    parser.add_argument("--jobs", type=int, default=1, help="how many fits to make at once")
    parser.add_argument("--quick", action="store_true", help="a small run, to check the script")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more")

    plan = QUICK if options.quick else FULL
    folder = options.out / plan.name
    scores = run(plan, options.data_dir, folder / "fits", options.jobs)
    scores.drop(columns="tree").to_csv(folder / "scores.csv", index=False)
    tables = as_markdown(scores, plan)
    (folder / "tables.md").write_text(tables, "utf-8")
    pictures = draw_all(scores, plan, folder)
    print(f"{tables}\nWrote tables.md, scores.csv and {', '.join(pictures)} to {folder}")


if __name__ == "__main__":
    try:
        main()
    except tg.InputError as error:
        raise SystemExit(f"Error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit("Stopped. The finished fits are kept: run it again to go on.") from None
