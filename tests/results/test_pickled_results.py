"""A pickled result works in a process that has none of the run's code."""

import pickle


def test_pickled_result_with_lambdas_and_main_functions_loads_in_another_process(
    run_script, tmp_path
):
    run_script("""
        import pickle
        import skerry as sk

        def double(a):
            return 2 * a

        options = {"population": 20, "generations": 2, "seed": 1, "workers": 0}
        trees = sk.minimize(lambda p: abs(p(1) - 4), sk.Trees([double], ["x"]), **options)
        space = {"f": sk.Choice(lambda: 1, lambda: 2)}
        single = sk.maximize(lambda x: x["f"](), space, **options)
        objectives = {"a": "min", "b": "max"}
        multi = sk.evolve(lambda x: [x["f"]()] * 2, space, objectives=objectives, **options)
        objects = [trees, single.best, single.population, single, multi.front, multi]
        with open("results.pickle", "wb") as file:
            pickle.dump(objects, file)
    """)
    objects = pickle.loads((tmp_path / "results.pickle").read_bytes())
    trees, best, population, single, front, multi = objects
    assert trees.best.genome(10) == 40
    for genome in (best.genome, population.genomes[0], single.best.genome):
        assert genome["f"]() == 2
    for points in (front, multi.front):
        assert [point.genome["f"]() for point in points] == [1, 2]
