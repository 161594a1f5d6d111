"""Each adapter names the package that it lacks."""


def test_adapters_name_their_missing_packages(run_script):
    process = run_script("""
        import sys
        import skerry as sk
        sys.modules.update(dict.fromkeys(["sklearn", "optuna", "ray"]))
        for name in ("SearchCV", "OptunaSampler", "TuneSearcher"):
            try:
                getattr(sk, name)
            except sk.SkerryError as error:
                print(error)
    """)
    for requirement in ("scikit-learn", "optuna", "ray[tune]"):
        assert f"pip install '{requirement}'" in process.stdout
