import pytest

from castwise import ArrayDataset
from tests.loading.twins import Opaque


def per_sample(*columns, **named):
    return Opaque(ArrayDataset(*columns, **named))


both_paths = pytest.mark.parametrize("make", [ArrayDataset, per_sample], ids=["whole", "samples"])


def found(report):
    return [(problem.field, problem.count, problem.samples) for problem in report.problems]


def only_message(report):
    (problem,) = report.problems
    return problem.message
