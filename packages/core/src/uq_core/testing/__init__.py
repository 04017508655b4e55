"""The conformance kit: small named checks that every backend, case and calibrator must pass.

In one call, `check_plugin("name")` raises if any fails. As pytest parameters:

    @pytest.mark.parametrize("check", checks("name"), ids=str)
    def test_the_plugin_conforms(check):
        check()
"""

from uq_core.testing.check import Check, CheckFailure
from uq_core.testing.suite import check_plugin, checks

__all__ = ["Check", "CheckFailure", "check_plugin", "checks"]
