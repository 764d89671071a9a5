import json
import subprocess
import zipfile


def test_the_wheel_holds_the_tree_under_one_name(wheel, sources):
    packaged = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    tracked = subprocess.check_output(["git", "ls-files"], cwd=sources, text=True).split()
    folders = {path.parent.name for path in sources.glob("*/__init__.py")}
    assert packaged == {f"wfledger/{name}" for name in tracked if name.split("/")[0] in folders}
    assert {f"wfledger/{folder}/py.typed" for folder in folders} <= packaged
    assert any(name.endswith("licenses/LICENSE") for name in zipfile.ZipFile(wheel).namelist())


def test_a_git_url_installs_a_core_that_runs_the_demo(install, sources, tmp_path):
    programs = install(f"git+{sources.as_uri()}")
    demo = subprocess.check_output([programs / "wfledger", "demo", "d", "--json"], cwd=tmp_path)
    assert json.loads(demo)["status"] == "passed"
    refusal = subprocess.run([programs / "wfledger", "demo", "--pretrained"], capture_output=True)
    assert (refusal.returncode, b"`torch` extra" in refusal.stderr) == (2, True)
