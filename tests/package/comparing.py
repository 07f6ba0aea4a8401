import numpy as np

import dekko as package


def assert_same_bits(found, wanted, groups=None):
    """Every table and image of `wanted`, or the named ones, is in `found`."""
    for group in groups or wanted:
        if isinstance(wanted[group], package.Table):
            assert sorted(found[group]) == sorted(wanted[group]), group
            assert np.array_equal(found[group].offsets, wanted[group].offsets), group
            assert_same_bits(found[group], wanted[group])
        else:
            assert found[group].dtype == wanted[group].dtype, group
            assert found[group].shape == wanted[group].shape, group
            assert found[group].tobytes() == wanted[group].tobytes(), group
