"""Designs and mean functions for the tests of curves and formulas."""

import numpy as np

from evidencelab.data.design import make_design
from evidencelab.data.input_encoding import Input
from evidencelab.data.table import Kind
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.curve import build_mean_function


def create_design(x, y, groups=None, **options):
    """Create a design with the input "x" and, if `groups` is given, the category "g"."""
    columns, inputs = np.asarray(x, dtype=float)[:, None], [Input("x")]
    if groups is not None:
        levels, codes = np.unique(groups, return_inverse=True)
        columns = np.hstack((columns, np.eye(len(levels))[codes]))
        inputs.append(Input("g", Kind.CATEGORY, levels=tuple(map(str, levels))))
    return make_design(columns, np.asarray(y, dtype=float), inputs, **options)


def bind_spec(spec, design, log_unit=None):
    return build_mean_function(parse_spec(spec).terms[0], design, log_unit)
