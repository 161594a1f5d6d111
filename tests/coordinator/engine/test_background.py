"""The second thread of a run with a blocking inline task."""

import weakref

from skerry.coordinator.engine.background import BackgroundStepper


def test_close_releases_step_function():
    def run_step():
        pass

    stepper, step_reference = BackgroundStepper(run_step), weakref.ref(run_step)
    assert stepper.run_blocking_task(lambda: "completed") == "completed"
    del run_step
    stepper.close()
    assert step_reference() is None
