import solver
from solver.case.files import shipped_names
from solver.physics.closures.definition import load_closure


def test_shipped_files_are_listed_and_copied_but_replace_nothing(command, tmp_path):
    status, printed = command("cases")
    assert status == 0
    assert all(f"\n  {name} " in printed for name in shipped_names("case") + shipped_names("closure"))
    assert command("cases", "cavity")[0] == command("cases", "network", "-o", "own/mine.toml")[0] == 0
    assert solver.load_case(tmp_path / "cavity.toml") == solver.load_case("cavity")
    assert load_closure(tmp_path / "own" / "mine.toml").hash == load_closure("network").hash
    (tmp_path / "cavity.toml").write_text("edited")
    assert command("cases", "cavity")[0] == 2
    assert (tmp_path / "cavity.toml").read_text() == "edited"
