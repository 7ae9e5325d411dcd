import numpy as np
import pytest

from hubjax import FeatureSet, InputError
from hubjax.features.priors import class_weights


@pytest.mark.parametrize("labels", [[0, 1], [0.0, 1.0]])
@pytest.mark.parametrize("prior", ["1:3,0:1", "0.0:1,1.0:3", {0: 1, 1.0: 3}])
def test_a_number_names_its_class_however_it_is_spelt(labels, prior):
    assert class_weights(prior, FeatureSet(np.eye(2), labels)).tolist() == [0.25, 0.75]


def test_two_spellings_of_one_class_are_refused():
    with pytest.raises(InputError, match="one weight"):
        class_weights("0:1,0.0:2,1:1", FeatureSet(np.eye(2), [0, 1]))
