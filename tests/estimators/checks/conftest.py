import pytest

from sklearn_plm import DataDrivenScoreTest, ResidualIndependenceTest


@pytest.fixture(params=[ResidualIndependenceTest, DataDrivenScoreTest])
def Test(request):
    return request.param
