"""Preloaded last: uses pandas and Matplotlib once, in the usual ways, so that what they
import and cache on first use is in the snapshot too. It leaves nothing behind."""
import io

import matplotlib.pyplot as plt
import pandas as pd

CSV = 'day,kind,count,price\n2000-01-01,a,1,0.5\n2000-01-02,"b",3,\n2000-01-03,a,2,4.5\n'


def use_tables() -> pd.DataFrame:
    table = pd.read_csv(io.StringIO(CSV), parse_dates=["day"])
    means = table.groupby("kind")["price"].mean()
    for summary in table.describe(), means, table.sort_values("count"):
        repr(summary)
        summary.to_csv(io.StringIO())
    table.to_html()
    return table


def use_plots(table: pd.DataFrame) -> None:
    for kind in ("line", "bar", "hist", "scatter"):
        axes = table.plot(kind=kind, x="count", y="price", title=kind)
        axes.figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")
    plt.close("all")


use_plots(use_tables())
