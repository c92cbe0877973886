from tests.support.places import ON_WINDOWS

collect_ignore = (
    ["test_under_wine.py"] if ON_WINDOWS else ["test_daemon.py", "test_run.py", "test_files.py", "test_vscode.py"]
)
