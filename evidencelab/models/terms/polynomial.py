"""Polynomials: standardised products of Legendre polynomials, or plain powers in raw mode."""

from collections.abc import Iterator, Sequence

import numpy as np

from evidencelab.arrays import Flags, Floats, split_rows
from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.models.terms.base import ALL_FEATURES, Component, ShapeValues
from evidencelab.models.terms.family import Family, SizeOption, Term
from evidencelab.models.terms.linear import unstandardise_inputs

MAX_FEATURES = 200_000
MAX_RAW_FEATURE = 1e153
"""Larger features overflow when squared."""

type Product = tuple[tuple[int, int], ...]
"""The (column, degree) factors of one feature."""


class Polynomial(Component):
    def __init__(self, design: Design, degree: int) -> None:
        super().__init__(design)
        if (feature_count := count_polynomial_features(design, degree)) > MAX_FEATURES:
            raise InputError(
                f"A polynomial of degree {degree} in these inputs has {feature_count:,} features, "
                f"over the limit of {MAX_FEATURES:,}; lower the degree or use fewer inputs."
            )
        if design.raw and (max_magnitude := np.abs(design.x).max()) > MAX_RAW_FEATURE ** (
            1 / degree
        ):
            raise InputError(
                f"In raw mode, an input of {max_magnitude:.3g} overflows at degree {degree}; "
                "rescale the inputs or lower the degree."
            )
        self.degrees = _compute_max_degrees(design, degree)
        self.indicators = [
            column for column in range(design.x.shape[1]) if column not in self.degrees
        ]
        products = sorted(
            _generate_products(list(self.degrees.items()), degree), key=_get_total_degree
        )
        self.products = products if design.raw else products[1:]
        self.products += [((column, 1),) for column in self.indicators]
        self.mean, self.sd = np.zeros(feature_count), np.ones(feature_count)
        if not design.raw:
            self._fit_standardisation()

    def count_features(self, values: ShapeValues) -> float:
        return len(self.products)

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        features = self.multiply_factors(z, feature_slice=feature_slice)
        features -= self.mean[feature_slice]
        features /= self.sd[feature_slice]
        return features

    def multiply_factors(
        self, z: Floats, columns: Flags | None = None, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        """Return the unstandardised features; the mask `columns` selects the factors used."""
        factors = self._evaluate_factors(z)
        products = self.products[feature_slice]
        features = np.ones((len(z), len(products)), order="F")
        for index, product in enumerate(products):
            for column, degree in product:
                if columns is None or columns[column]:
                    features[:, index] *= factors[column][degree]
        return features

    def compute_resolution(self, values: ShapeValues) -> float:
        low, high = self.design.extent
        return float(high[0] - low[0]) / max(self.degrees.values(), default=1) ** 2

    def get_feature_labels(self) -> list[str]:
        names = [
            label for encoded_input in self.design.inputs for label in encoded_input.column_labels
        ]
        return [
            " × ".join(
                names[column] if power == 1 else f"{names[column]}^{power}"
                for column, power in product
            )
            or "1"
            for product in self.products
        ]

    def find_redundant_features(self) -> list[int]:
        pairs = zip(self.design.inputs, self.design.slices, strict=True)
        first_level_columns = (
            []
            if self.design.raw
            else [columns.start for encoded_input, columns in pairs if encoded_input.levels]
        )
        return [self.products.index(((column, 1),)) for column in first_level_columns]

    def _evaluate_factors(self, z: Floats) -> dict[int, Floats]:
        """Map each column to its polynomials of degree 0, 1, 2 …, as degrees × rows."""
        if self.design.raw:
            z, vandermonde = (
                unstandardise_inputs(self.design, z),
                np.polynomial.polynomial.polyvander,
            )
            shift, scale = np.zeros(z.shape[1]), np.ones(z.shape[1])
        else:
            low, high = self.design.extent
            shift, scale = (high + low) / 2, (high - low) / 2
            vandermonde = np.polynomial.legendre.legvander
        factors = {
            column: vandermonde((z[:, column] - shift[column]) / scale[column], degree).T
            for column, degree in self.degrees.items()
        }
        return factors | {column: vandermonde(z[:, column], 1).T for column in self.indicators}

    def _fit_standardisation(self) -> None:
        z, feature_count = self.design.z, len(self.products)
        first_row = self.compute_features(z[:1], ())[0]
        total, sum_of_squares = np.zeros(feature_count), np.zeros(feature_count)
        for rows in split_rows(len(z), feature_count, max(400_000, 256 * feature_count)):
            shifted = self.compute_features(z[rows], ()) - first_row
            total += shifted.sum(axis=0)
            sum_of_squares += np.einsum("ij,ij->j", shifted, shifted)
        mean = total / len(z)
        sd = np.sqrt(np.maximum(sum_of_squares / len(z) - mean**2, 0))
        sd[feature_count - len(self.indicators) :] = 1.0
        varies = sd > 1e-6
        self.products = [
            product for product, keep in zip(self.products, varies, strict=True) if keep
        ]
        self.mean, self.sd = (first_row + mean)[varies], sd[varies]


def count_polynomial_features(design: Design, degree: int) -> int:
    """Count the features of total degree up to `degree`, without enumerating them."""
    degrees = _compute_max_degrees(design, degree)
    monomial_counts = [1] + [0] * degree
    for max_degree in degrees.values():
        monomial_counts = [
            sum(monomial_counts[max(0, total - max_degree) : total + 1])
            for total in range(degree + 1)
        ]
    indicator_count: int = design.x.shape[1] - len(degrees)
    return sum(monomial_counts) - (not design.raw) + indicator_count


def _compute_max_degrees(design: Design, degree: int) -> dict[int, int]:
    """Map each numeric column to the highest degree that its distinct values identify."""
    degrees = {}
    for encoded_input, columns in zip(design.inputs, design.slices, strict=True):
        if encoded_input.levels:
            continue
        values = design.x[:, columns.start]
        has_full_degree = design.raw or len(np.unique(values[:1000])) > degree
        degrees[columns.start] = (
            degree if has_full_degree else min(degree, len(np.unique(values)) - 1)
        )
    return degrees


def _generate_products(
    degrees: Sequence[tuple[int, int]], remaining_degree: int
) -> Iterator[Product]:
    yield ()
    for position, (column, max_degree) in enumerate(degrees if remaining_degree else ()):
        for power in range(1, min(max_degree, remaining_degree) + 1):
            for remaining_factors in _generate_products(
                degrees[position + 1 :], remaining_degree - power
            ):
                yield ((column, power), *remaining_factors)


def _get_total_degree(product: Product) -> int:
    return sum(power for _, power in product)


def _format_title(term: Term) -> str:
    return {2: "Quadratic", 3: "Cubic"}.get(term.size or 0, f"Degree-{term.size} polynomial")


POLYNOMIAL = Family(
    name="poly",
    label="Polynomial",
    summary="Curves and interactions up to a total degree.",
    format_title=_format_title,
    build_components=lambda term, design, centre_rows: [Polynomial(design, term.size or 1)],
    size=SizeOption("Degree", minimum=1, maximum=100, default=2),
)
