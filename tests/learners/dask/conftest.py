import pytest

from gaintree.learners.dask.workers import start_local_cluster


@pytest.fixture(scope="module")
def client():
    with start_local_cluster(2, "4GB") as client:
        yield client
