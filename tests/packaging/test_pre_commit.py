"""The hook under real pre-commit, from a git URL."""

import sys

from tests.packaging.environments import run


def test_the_hook_fixes_a_file_and_installs_nothing(repository, tmp_path, monkeypatch):
    home, project = tmp_path / "home", tmp_path / "project"
    monkeypatch.setenv("PRE_COMMIT_HOME", str(home))
    project.mkdir()
    revision = run("git", "rev-parse", "HEAD", cwd=repository).strip()
    hooks = "[{id: castwise-lint, args: [--fix]}]"
    config = f"repos: [{{repo: '{repository.as_uri()}', rev: '{revision}', hooks: {hooks}}}]"
    (project / ".pre-commit-config.yaml").write_text(config)
    (project / "train.py").write_text("import numpy as np\n\nnp.ones(3, dtype=float)\n")
    run("git", "init", cwd=project)
    run("git", "add", ".", cwd=project)

    pre_commit = (sys.executable, "-m", "pre_commit", "run", "--all-files")
    assert "files were modified" in run(*pre_commit, cwd=project, status=1)
    assert "dtype=np.float64" in (project / "train.py").read_text()
    assert "Passed" in run(*pre_commit, cwd=project)
    assert not [*home.rglob("*.so"), *home.rglob("site-packages")]
