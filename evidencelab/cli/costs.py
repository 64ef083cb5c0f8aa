"""The options that set a binary decision's threshold."""

from typing import Annotated

import typer

FalsePositiveCost = Annotated[
    float | None, typer.Option(metavar="COST", help="For the decision threshold [default: 1].")
]
FalseNegativeCost = FalsePositiveCost
