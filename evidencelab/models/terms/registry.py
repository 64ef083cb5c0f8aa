"""The registry of model families."""

from evidencelab.models.terms.additive import ADDITIVE
from evidencelab.models.terms.curve import CURVE, FORMULA
from evidencelab.models.terms.group import GROUP
from evidencelab.models.terms.linear import CONSTANT, LINEAR
from evidencelab.models.terms.polynomial import POLYNOMIAL
from evidencelab.models.terms.rbf import RBF
from evidencelab.models.terms.smooth import SMOOTH
from evidencelab.models.terms.stationary import GP

FAMILIES = {
    family.name: family
    for family in (CONSTANT, LINEAR, POLYNOMIAL, SMOOTH, RBF, GP, GROUP, ADDITIVE, CURVE, FORMULA)
}
