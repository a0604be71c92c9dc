TEST = """
def test_flow(baseline):
    baseline("flow.toml", "stored/flow.nc", {tolerance}, closure="own.toml")
"""


def test_a_baseline_is_stored_on_request_and_then_holds_the_run(pytester):
    def outcome(constant, *options, tolerance=1e-9):
        (folder / "own.toml").write_text(f'viscosity = "{constant} * strain"')
        (folder / "test_flow.py").write_text(TEST.format(tolerance=tolerance))
        result = pytester.runpytest(*options)
        return result.ret, result.stdout.str()

    folder = pytester.mkdir("checks")
    (folder / "flow.toml").write_text(
        "grid = { cells = [6, 5, 4], size = [1, 1, 1] }\nfluid.viscosity = 0.01\ninitial.noise = 1\ntime.end = 0.02"
    )
    pytester.makeconftest('pytest_plugins = ["solver.testing"]')
    assert "there is no baseline" in outcome(0.001)[1]
    assert outcome(0.001, "--update-baselines")[0] == 0
    assert outcome(0.001)[0] == 0
    status, printed = outcome(0.00101)
    assert (status, "too large" in printed) == (1, True)
    assert outcome(0.00101, tolerance={"nu_t": 0.1, "default": 0.01})[0] == 0
